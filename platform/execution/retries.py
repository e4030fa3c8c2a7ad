"""The retry policy: a job whose process or node dies starts again from its checkpoint, and an error is final."""

from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.failure import RunFailed

RESTARTS = 2
CLUSTER_RESTARTS = 5  # spot nodes are often taken away


def gave_up(restarts: int, cause: str) -> RunFailed:
    """Return the failure of a job that has used up its restarts."""
    return RunFailed(f"its process died {restarts + 1} times, as when memory runs out: {scrubbed(cause)[:600]}")


def first_line(error: Exception) -> str:
    """Return the first line of an error from Ray, which names the cause."""
    return str(error).strip().partition("\n")[0]
