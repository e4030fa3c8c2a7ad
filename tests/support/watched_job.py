"""A job that reports on the Ray Train worker that builds it."""

import os
import sys
from dataclasses import dataclass

import psutil
import torch
from ray import cloudpickle

from cohlab.platform.store.storage import write_json
from cohlab.platform.training.job import Job

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Ray's workers cannot import the tests


@dataclass(frozen=True)
class WatchedJob(Job):
    """Notes in its folder where its process listens, and which GPUs it may see."""

    def build(self, config=None):
        if torch.distributed.is_initialized():
            sockets = psutil.Process().net_connections()
            listening = {each.laddr.port: each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
            seen = [listening, os.environ["MASTER_PORT"], os.environ.get("CUDA_VISIBLE_DEVICES")]
            write_json(self.folder / f"rank-{torch.distributed.get_rank()}.json", seen)
        return super().build(config)
