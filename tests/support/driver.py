"""What tests have a cluster's driver do. It is another process, since that of the tests has a Ray of its own."""

import logging
import os
import time
from contextlib import ExitStack
from functools import partial
from logging.handlers import BufferingHandler

_log, _session = BufferingHandler(10_000), ExitStack()


def connect(variables):
    os.environ.update(variables)
    from cohlab.platform.execution.session import ray_session
    from cohlab.platform.training import outcomes

    logging.getLogger("cohlab").addHandler(_log)
    logging.getLogger("cohlab").setLevel(logging.INFO)
    outcomes.evaluate = outcomes.build_loop = None  # a driver that trains or evaluates fails
    _session.enter_context(ray_session())


def messages():
    return [each.getMessage() for each in _log.buffer]


def plan(workers=1, cpus=None, gpus=None, storage=None):
    from unittest.mock import patch

    from cohlab.platform.execution import resources

    with patch.dict(os.environ, {} if storage is None else {"COHLAB_STORAGE": storage}):
        return resources.plan(workers, cpus, gpus, resources.available(), alone=True)


def _meet(folder, count, number):
    """Returns only if `count` of these run at once."""
    import ray

    (folder / str(number)).touch()
    while len(list(folder.iterdir())) < count:
        time.sleep(0.1)
    return ray.get_runtime_context().get_node_id(), *ray.get_gpu_ids()


def gpus_of_jobs_at_once(resources, count, folder):
    from cohlab.platform.execution import placement

    return [gpu for _, gpu in placement.place(partial(_meet, folder, count), range(count), resources)]


def train(job, resources):
    from cohlab.platform.runtime.final_model import train_final_model
    from cohlab.platform.tracking.tracker import Tracker

    seen = []
    with Tracker.session() as tracker:
        final = train_final_model(job, resources, {}, tracker.open_job, lambda job, epoch: seen.append(epoch.number))
    return seen, final.test["documents"]


def tune(job, resources):
    from cohlab.platform.config.search_settings import SearchSettings
    from cohlab.platform.search.search import Search
    from cohlab.platform.search.space import Space
    from cohlab.platform.search.study_group import StudyGroup
    from cohlab.platform.tracking.tracker import Tracker

    space = Space.build(job.config, job.metric, {}, {})
    search = Search(job, space, SearchSettings(trials=1))
    with Tracker.session() as tracker, StudyGroup.open([search], resources, tracker) as group:
        group.run_trials()
        group.select_winners()
        return group.only_study().history.counts()
