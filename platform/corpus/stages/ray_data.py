"""Run Ray Data over Python objects, quietly, with the results streamed to the driver.

A row is one pickled object that stands for a few megabytes of work. No task writes to disk, so the nodes of a
cluster need no shared folder for the results.
"""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import pyarrow as pa
import ray.data

from cohlab.models.errors import UserError
from cohlab.platform.corpus.stages.cluster import Cluster

Step = Callable[[Any], Iterable[object]]  # turns one object into any number of others

_BLOCK_BYTES = 1 << 20  # a task hands on what it has as soon as it has this much
_ITEMS_PER_CORE = 32  # that `map_in_order` has in Ray's object store at a time


@contextmanager
def data_session(cluster: Cluster) -> Iterator[None]:
    """Have Ray running, and Ray Data set up for the datasets made within the block."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Ray copies its own deprecated fields
        context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = context.enable_operator_progress_bars = False
    context.print_on_execution_start = context.enable_auto_log_stats = False
    context.target_max_block_size = _BLOCK_BYTES
    logger = logging.getLogger("ray.data")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with cluster.session(), ray.data.DataContext.current(context):
            yield
    finally:
        logger.setLevel(level)


def cluster_cores() -> int:
    """Return the number of cores on the running nodes, and at least one."""
    return max(int(ray.cluster_resources().get("CPU", 0)), 1)


def dataset_of(items: Iterable[object], *, backpressure: bool = False) -> ray.data.Dataset:
    """Return a dataset with a block for each object.

    `backpressure` holds back a step that outruns the next. The price is that workers start one by one.
    """
    ray.data.DataContext.get_current().op_resource_reservation_enabled = backpressure
    blocks: list[Any] = [ray.put(_to_row(item)) for item in items]
    return ray.data.from_arrow_refs(blocks)


def flat_map(dataset: ray.data.Dataset, step: Step, **options: Any) -> ray.data.Dataset:
    """Replace each object by those that `step` yields for it. `options` are those of `map_batches`."""

    def apply(batch: pa.Table) -> Iterator[pa.Table]:
        return _apply(step, batch)

    return dataset.map_batches(apply, batch_size=None, batch_format="pyarrow", **options)


def flat_map_in_actors(
    dataset: ray.data.Dataset, make_step: Callable[[], Step], actors: int, **options: Any
) -> ray.data.Dataset:
    """Do as `flat_map` does, for a step that is costly to make: each actor makes it once.

    An actor that dies is not restarted, and `results` raises a `RayActorError`. Ray prints an error line for each of
    Ray Data's actors that may be restarted, and would restart one that runs out of memory for ever.
    """

    class Apply:
        step: Step | None = None

        def run(self, item: object) -> Iterable[object]:
            if self.step is None:
                self.step = make_step()
            return self.step(item)

        def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
            yield from _apply(self.run, batch)

    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=actors)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # `max_restarts` goes in Ray 2.64
        return dataset.map_batches(
            Apply, batch_size=None, batch_format="pyarrow", compute=pool, max_restarts=0, **options
        )


def results(dataset: ray.data.Dataset) -> Iterator[Any]:
    """Yield the dataset's objects in the order in which they are finished, and raise any `UserError` of a step."""
    for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for item in _from_rows(batch):
            if isinstance(item, UserError):
                raise item
            yield item


def map_in_order(function: Callable[[Any], object], items: Iterable[object]) -> Iterator[Any]:
    """Yield `function` of each item, in the items' order. Only a few items for each core are held at a time."""

    def step(numbered: tuple[int, object]) -> list[tuple[int, object]]:
        number, item = numbered
        return [(number, function(item))]

    numbered_items = enumerate(items)
    while some := list(islice(numbered_items, _ITEMS_PER_CORE * cluster_cores())):
        finished = dict(results(flat_map(dataset_of(some), step, num_cpus=1)))
        yield from (finished.pop(number) for number, _ in some)


def _apply(step: Step, batch: pa.Table) -> Iterator[pa.Table]:
    """Run `step` on a batch. A user's mistake travels on as a result, since Ray would wrap and log an exception."""
    try:
        for item in _from_rows(batch):
            if isinstance(item, UserError):
                yield _to_row(item)
            else:
                yield from map(_to_row, step(item))
    except UserError as error:
        yield _to_row(UserError(str(error)))


def _to_row(item: object) -> pa.Table:
    return pa.table({"item": pa.array([pickle.dumps(item, protocol=5)], pa.large_binary())})


def _from_rows(batch: pa.Table) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for cell in batch["item"])
