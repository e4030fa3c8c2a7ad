"""The lag: how many of the trials just before it a trial is chosen without, so that it need not wait for them."""

from dataclasses import replace

from cohlab.platform.execution.gpu_sharing import MAX_JOBS_PER_GPU
from cohlab.platform.execution.resources import Resources, available

SMALL_MACHINE_LAG = 4  # chosen with benchmarks/tune_repeat.py
SMALL_MACHINE_SLOTS = 8


def default_lag(resources: Resources) -> int:
    """Return the lag of a new study whose trials get these resources here."""
    if resources.shares:
        resources = replace(resources, gpus=1 / MAX_JOBS_PER_GPU)
    capacity = available()
    return lag_for_slots(max(resources.fitting(capacity.running), resources.fitting(capacity.largest)))


def lag_for_slots(slots: int) -> int:
    """Return the default lag where this many trials can run at once.

    All small machines have the same, so that they give the same search. A larger one gets twice its slots, which stay
    busy while one trial takes twice as long as the others.
    """
    return SMALL_MACHINE_LAG if slots <= SMALL_MACHINE_SLOTS else 2 * slots
