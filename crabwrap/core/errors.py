"""The one exception that callers catch."""


class CrabwrapError(Exception):
    """Bad input or a bad environment. The message names the file, the place and the cure."""

    # What a hook of the caller's own should answer DAGMan. 2 fails the node, and 4 asks again.
    exit_code = 2
