"""The size of this machine."""

from joblib import cpu_count


def cores() -> int:
    """Those that this process may use, within a container's quota and its CPU affinity."""
    return cpu_count()
