"""Prepare a corpus, with its Ray Data stages on cohlab's Ray. Ray starts only if a stage has to run."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from cohlab.platform.corpus import pipeline
from cohlab.platform.corpus.pipeline import Prepared
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.cluster import StageCapacity
from cohlab.platform.execution import machine
from cohlab.platform.execution.session import keeping_ray, ray_session

log = logging.getLogger("cohlab")


def prepare(config: DataConfig) -> Prepared:
    """Return the corpus that `config` describes, from the cache if it is there."""
    with keeping_ray():  # from one stage to the next
        if config.train:
            from cohlab.platform.corpus.judged_splits import with_other_training_texts  # SciPy is slow to import

            return with_other_training_texts(config, RayCluster())
        return pipeline.prepare(config, RayCluster())


def with_parses(base: Corpus) -> Corpus:
    """Return `base` with a dependency parse of each sentence."""
    return pipeline.with_parses(base, RayCluster())


class RayCluster:
    """cohlab's Ray, as the `Cluster` that the stages ask for. `nodes` imports Ray, so it is imported late."""

    def session(self) -> AbstractContextManager[None]:
        return ray_session()

    def driver_capacity(self) -> StageCapacity | None:
        from cohlab.platform.execution import nodes

        if not machine.on_cluster():
            return None
        return StageCapacity(machine.cores(), 0, nodes.only_on(nodes.this_node()))

    def capacity(self, folder: Path | None, use_gpus: bool) -> StageCapacity:
        from cohlab.platform.execution import nodes

        usable = nodes.running_by_id()
        placement = {}
        if folder:
            has_folder = nodes.on_other_nodes(folder.is_dir) | {nodes.this_node(): True}
            usable = {node: resources for node, resources in usable.items() if has_folder.get(node)}
            placement = nodes.only_on(*usable)
        gpus = _total("GPU", usable.values()) if use_gpus else 0
        if use_gpus and not gpus and not placement:
            gpus = _total("GPU", nodes.largest())
            if gpus:
                log.info("Waiting for the autoscaler to start a node with a GPU")
        return StageCapacity(_total("CPU", usable.values()), gpus, placement)


def _total(resource: str, node_resources: Iterable[Mapping[str, float]]) -> int:
    return int(sum(resources.get(resource, 0) for resources in node_resources))
