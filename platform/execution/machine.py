"""The size of this machine, and whether work is for it or for a cluster."""

import os


def cores() -> int:
    """Those that this process may use, within a container's quota and its CPU affinity."""
    from joblib import cpu_count

    return cpu_count()


def on_cluster() -> bool:
    """`cluster.yaml` sets the variable for `ray exec`, and Ray sets it for its jobs."""
    return bool(os.environ.get("RAY_ADDRESS"))
