"""The one retry policy. A job whose process or node dies starts again from its checkpoint; an error is final."""

from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.failure import RunFailed

RESTARTS = 2
CLUSTER_RESTARTS = 5  # spot nodes are often taken away


def gave_up(restarts: int, cause: str) -> RunFailed:
    return RunFailed(f"its process died {restarts + 1} times, as when memory runs out: {scrubbed(cause)[:600]}")
