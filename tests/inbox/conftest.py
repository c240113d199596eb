from stores.fixtures import fleet, local, office, postgres, serve, urls  # noqa: F401
