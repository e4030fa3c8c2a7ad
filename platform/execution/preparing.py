"""Prepare a corpus, with its Ray Data stages on cohlab's Ray. That starts only if a stage has to run."""

import logging
from contextlib import AbstractContextManager
from pathlib import Path

from cohlab.platform.corpus import pipeline
from cohlab.platform.corpus.pipeline import Prepared
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stages.cluster import Room
from cohlab.platform.execution import machine
from cohlab.platform.execution.session import ray_session


class RayCluster:
    def session(self) -> AbstractContextManager[None]:
        return ray_session()

    def driver_only(self) -> Room | None:
        from cohlab.platform.execution import nodes

        return Room(machine.cores(), 0, nodes.only_on(nodes.this_node())) if machine.on_cluster() else None

    def room(self, folder: Path | None, gpus: bool) -> Room:
        from cohlab.platform.execution import nodes

        running, place = nodes.running_by_id(), {}
        if folder:
            others = nodes.on_other_nodes(folder.is_dir)
            running = {node: each for node, each in running.items() if node == nodes.this_node() or others.get(node)}
            place = nodes.only_on(*running)
        cores, count = (int(sum(each.get(kind, 0) for each in running.values())) for kind in ("CPU", "GPU"))
        if gpus and not count and not place and (count := int(sum(each.get("GPU", 0) for each in nodes.largest()))):
            logging.getLogger("cohlab").info("Waiting for the autoscaler to start a node with a GPU")
        return Room(cores, count if gpus else 0, place)


def prepare(config: DataConfig) -> Prepared:
    return pipeline.prepare(config, RayCluster())


def with_parses(base: Corpus) -> Corpus:
    return pipeline.with_parses(base, RayCluster())
