"""The driver of a run, which is the process that writes it: whether it still lives, and until when it was at work."""

import socket

import psutil
from mlflow import MlflowClient
from mlflow.entities import Run

from cohlab.platform.store.storage import digest

START_TOLERANCE_SECONDS = 2  # the system gives only a rough start time for a process
RECENT_RUNS = 50  # of one driver, among which its last write is sought


def driver_tags() -> dict[str, str]:
    """Return the tags that name this process as a run's driver."""
    return {"cohlab.host": digest(socket.gethostname()), "cohlab.pid": str(psutil.Process().pid)}


def orphans(client: MlflowClient, experiment: str) -> list[Run]:
    """Return the runs that killed drivers of this host left open."""
    query = f"attributes.status = 'RUNNING' and tags.`cohlab.host` = '{driver_tags()['cohlab.host']}'"
    return [run for run in client.search_runs([experiment], query) if not _has_live_driver(run)]


def _has_live_driver(run: Run) -> bool:
    try:
        process = psutil.Process(int(run.data.tags["cohlab.pid"]))
        # A process that started after the run was opened has only inherited the number.
        opened = float(run.data.tags.get("cohlab.opened", "inf"))
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < opened + START_TOLERANCE_SECONDS
    except psutil.NoSuchProcess:
        return False


def last_sign_of_life(client: MlflowClient, run: Run) -> int:
    """Return when the driver of `run` last opened a run or logged a metric, in milliseconds."""
    query = " and ".join(f"tags.`{key}` = '{run.data.tags[key]}'" for key in driver_tags())
    times = []
    for recent in [run, *client.search_runs([run.info.experiment_id], query, max_results=RECENT_RUNS)]:
        times.append(opened_at(recent.data.tags))
        times += [point.timestamp for point in recent.data.to_proto().metrics]
    return max(times)


def opened_at(tags: dict[str, str]) -> int:
    """Return when the run with these tags was last opened, in milliseconds."""
    return round(1000 * float(tags["cohlab.opened"]))
