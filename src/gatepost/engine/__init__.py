"""The one way from a call to a verdict."""
