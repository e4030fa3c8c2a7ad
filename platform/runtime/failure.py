"""The error for work that was rightly asked for and did not succeed."""


class RunFailed(RuntimeError):
    """Commands print the message alone and exit 1."""
