"""The folder for the files of a user's sandboxes and resident process. Every sandbox hides it from its command."""

import os
import stat

SANDBOX_FOLDER = "gatepost-sandbox-"
"""With the user's id, the name of the folder in `/tmp`."""


class NotPrivate(OSError):
    """Someone else could have put something in the folder."""


def private_folder() -> str:
    """The folder, which is made if need be."""
    # It is not under $TMPDIR, because all of a user's processes must agree on the place.
    path = f"{os.path.realpath('/tmp')}/{SANDBOX_FOLDER}{os.geteuid()}"
    try:  # noqa: SIM105  The resident's client loads this, and contextlib is slow to load.
        os.mkdir(path, 0o700)
    except FileExistsError:
        pass
    status = os.lstat(path)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise NotPrivate(f"`{path}` is not a private folder of yours")
    return path
