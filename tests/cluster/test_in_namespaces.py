"""Real clusters, of hosts in namespaces. Each script can also be run alone, and then shows its steps as it goes."""

from pathlib import Path

import hosts
import pytest

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent


def test_ray_up_builds_a_cluster_that_trains():
    hosts.run_as_a_test(HERE / "namespaces.py", ["rsync", "ssh", "sshd", "weed"], "short")


def test_a_slurm_job_is_private_and_resumes_after_its_time_limit():
    hosts.run_as_a_test(HERE / "slurm.py", ["munged", "sbatch", "slurmctld", "slurmd"])
