"""Which process writes a run, whether it still lives, and until when it was at work."""

import socket

import psutil
from mlflow import MlflowClient
from mlflow.entities import Run

from cohlab.platform.store.storage import digest


def driver_tags() -> dict[str, str]:
    return {"cohlab.host": digest(socket.gethostname()), "cohlab.pid": str(psutil.Process().pid)}


def _lives(run: Run) -> bool:
    try:
        process = psutil.Process(int(run.data.tags["cohlab.pid"]))
        # One that started after the run was opened has only inherited the number.
        opened = float(run.data.tags.get("cohlab.opened", "inf"))
        return process.status() != psutil.STATUS_ZOMBIE and process.create_time() < opened + 2
    except psutil.NoSuchProcess:
        return False


def orphans(client: MlflowClient, experiment: str) -> list[Run]:
    """The runs that killed drivers of this host left open."""
    query = f"attributes.status = 'RUNNING' and tags.`cohlab.host` = '{driver_tags()['cohlab.host']}'"
    return [each for each in client.search_runs([experiment], query) if not _lives(each)]


def last_sign_of_life(client: MlflowClient, run: Run) -> int:
    """When the driver of `run` last opened a run or logged a metric, in milliseconds."""
    query = " and ".join(f"tags.`{key}` = '{run.data.tags[key]}'" for key in driver_tags())
    latest = [run, *client.search_runs([run.info.experiment_id], query, max_results=50)]
    points = (point.timestamp for each in latest for point in each.data.to_proto().metrics)
    return max(*(opened_at(each.data.tags) for each in latest), 0, *points)


def opened_at(tags: dict[str, str]) -> int:
    return round(1000 * float(tags["cohlab.opened"]))
