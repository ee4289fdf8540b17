"""The one exception that callers catch."""


class CrabwrapError(Exception):
    """Bad input or a bad environment. The message names the file, the place and the cure."""
