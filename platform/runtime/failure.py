"""The errors for work that was rightly asked for and did not succeed."""


class RunFailed(RuntimeError):
    """Commands print the message alone and exit 1."""


class StorageFailed(RunFailed):
    """A disk is full, or the shared storage does not answer. No configuration is to blame, and all would meet it."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for a GPU's memory, and only a message for the CPU's."""
    named = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return named or (isinstance(error, RuntimeError) and "can't allocate memory" in str(error))
