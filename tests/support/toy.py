"""The package's toy corpus, and commands run as a user runs them."""

import json
import subprocess
import sys

from cohlab.platform.execution.jobs import run_jobs
from cohlab.platform.testing.toy import *  # noqa: F403


def command(name, *words, prefix=(), **options):
    """Run a command as a user would, in a process of its own."""
    line = [*prefix, sys.executable, "-m", f"platform.{name}", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)


def result(name, *words, **options):
    done = command(name, *words, "format=json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def complete(job, resources, parts, weights=False):
    """The job's outcome. Nothing holds its weights."""
    (outcome,) = run_jobs([job], resources, parts, weights=weights, holder=None)
    return outcome
