"""The errors for work that was rightly asked for and did not succeed."""


class RunFailed(RuntimeError):
    """Commands print the message alone and exit 1."""


class StorageFailed(RunFailed):
    """A disk is full, or the shared storage does not answer. No configuration is to blame, and all would meet it."""
