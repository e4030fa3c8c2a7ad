"""Tell how many cores this machine has, and whether work goes to a cluster."""

import os


def cores() -> int:
    """Return how many cores this process may use, within a container's quota and its CPU affinity."""
    from joblib import cpu_count

    return cpu_count()


def on_cluster() -> bool:
    """Return whether `RAY_ADDRESS` is set. `cluster.yaml` sets it for `ray exec`, and Ray sets it for its jobs."""
    return bool(os.environ.get("RAY_ADDRESS"))
