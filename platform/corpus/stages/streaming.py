"""Run Ray Data over Python objects, quietly, with the results streamed to the driver.

A row is one pickled object that stands for a few megabytes of work. No task writes to disk, so the nodes of a
cluster need no shared folder for the results.
"""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import ray.data

from cohlab.models.errors import UserError
from cohlab.platform.corpus.stages.cluster import Cluster

_BLOCK_BYTES = 1 << 20  # a task hands on what it has as soon as it has this much


@contextmanager
def data_session(cluster: Cluster) -> Iterator[None]:
    """Have Ray running, and Ray Data set up for the datasets made within the block."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # it copies its own old fields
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


def cluster_count(resource: str) -> int:
    return int(ray.cluster_resources().get(resource, 0))


def _row(item: object) -> pa.Table:
    return pa.table({"item": pa.array([pickle.dumps(item, protocol=5)], pa.large_binary())})


def _items(batch: pa.Table) -> Iterator[Any]:
    return (pickle.loads(each.as_buffer()) for each in batch["item"])


def dataset_of(items: Iterable[object], *, budgeted: bool = False) -> ray.data.Dataset:
    """`budgeted` holds back a step that outruns the next; the price is that workers start one by one."""
    ray.data.DataContext.get_current().op_resource_reservation_enabled = budgeted
    blocks: list[Any] = [ray.put(_row(each)) for each in items]
    return ray.data.from_arrow_refs(blocks)


def _apply(step: Callable[[Any], Iterable[object]], batch: pa.Table) -> Iterator[pa.Table]:
    """A user's mistake travels as a result: Ray would wrap and log an exception."""
    try:
        for item in _items(batch):
            yield from map(_row, [item] if isinstance(item, UserError) else step(item))
    except UserError as error:
        yield _row(UserError(str(error)))


def flat_map(dataset: ray.data.Dataset, step: Callable[[Any], Iterable[object]], **options: Any) -> ray.data.Dataset:
    """Replace each object by those that `step` yields for it. `options` are those of `map_batches`."""

    def apply(batch: pa.Table) -> Iterator[pa.Table]:
        return _apply(step, batch)

    return dataset.map_batches(apply, batch_size=None, batch_format="pyarrow", **options)


def flat_map_in_actors(
    dataset: ray.data.Dataset,
    make_step: Callable[[], Callable[[Any], Iterable[object]]],
    actors: int,
    **options: Any,
) -> ray.data.Dataset:
    """As `flat_map`, for a step that is costly to make: each actor makes it once."""

    class Apply:
        step: Callable[[Any], Iterable[object]] | None = None

        def run(self, item: object) -> Iterable[object]:
            self.step = self.step or make_step()
            return self.step(item)

        def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
            yield from _apply(self.run, batch)

    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=actors)
    return dataset.map_batches(Apply, batch_size=None, batch_format="pyarrow", compute=pool, **options)


def results(dataset: ray.data.Dataset) -> Iterator[Any]:
    """The dataset's objects, in the order in which they are finished."""
    for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for item in _items(batch):
            if isinstance(item, UserError):
                raise item
            yield item
