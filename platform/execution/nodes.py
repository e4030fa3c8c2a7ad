"""The nodes of a running Ray: those that it has, those that it may start, and whether they can work together."""

import logging
import socket
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import ray
import yaml
from ray._raylet import GcsClient  # type: ignore[attr-defined]
from ray.experimental import internal_kv
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cohlab.models.errors import UserError
from cohlab.models.loading import registry
from cohlab.platform.execution.machine import on_cluster
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import Location, home, storage, write_bytes

T = TypeVar("T")
Node = dict[str, float]

LAUNCH_FILE = "~/ray_bootstrap_config.yaml"  # where `ray up` leaves the cluster's file on the head
SHARING = "Set COHLAB_STORAGE to s3://BUCKET/PREFIX, or to a folder that every node has at the same path."
FAILED_CHECKS = b"cohlab/failed-check/"  # starts keys in the head's own store, which lasts as long as its Ray

log = logging.getLogger("cohlab")


def running_by_id() -> dict[str, Node]:
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def running() -> list[Node]:
    return list(running_by_id().values())


def _launch_config() -> dict[str, Any]:
    path = Path(LAUNCH_FILE).expanduser()
    return (yaml.safe_load(path.read_bytes()) if on_cluster() and path.exists() else None) or {}


def _worker_types() -> list[dict[str, Any]]:
    config = _launch_config()
    kinds = config.get("available_node_types", {})
    # A cluster of given machines has one type, for the head and the workers.
    return [kind for name, kind in kinds.items() if name != config["head_node_type"] or len(kinds) == 1]


def largest() -> list[Node]:
    """The head and all the workers that the autoscaler may start; nothing if their sizes are not declared."""
    most = _launch_config().get("max_workers", 0)
    workers = [kind["resources"] for kind in _worker_types() for _ in range(min(most, kind.get("max_workers", most)))]
    if not any(workers):
        return []
    workers.sort(key=lambda node: (node.get("GPU", 0), node.get("CPU", 0)), reverse=True)
    return [node for node in running() if "node:__internal_head__" in node] + workers[:most]


def this_node() -> str:
    return ray.get_runtime_context().get_node_id()


def only_on(*node_ids: str) -> dict[str, Any]:
    """The options that keep a task or an actor on these nodes."""
    return {"label_selector": {"ray.io/node-id": f"in({','.join(node_ids)})"}}


def on_other_nodes(ask: Callable[[], T]) -> dict[str, T]:
    """What `ask` returns on each node but this one, by id. A node that dies meanwhile is left out."""
    task = ray.remote(num_cpus=0, max_retries=0)(lambda: ask())
    asked = {
        node: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote()
        for node in running_by_id().keys() - {this_node()}
    }
    answers = {}
    for node, answer in asked.items():
        try:
            answers[node] = ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            raise UserError(f"cohlab does not run on the node {_address(node)}: {error.cause}") from error
        except ray.exceptions.RayError:
            continue
    return answers


def _address(node_id: str) -> str:
    return next(node["NodeManagerAddress"] for node in ray.nodes() if node["NodeID"] == node_id)


def report_failed_check(head: str, fault: str) -> None:
    """From a node that will not join, for the driver to tell."""
    key = FAILED_CHECKS + socket.gethostname().encode()
    GcsClient(address=head).internal_kv_put(key, fault.encode(), True, None, timeout=20)


def tell_of_failed_checks(fatal: bool) -> None:
    """Once each. The autoscaler would otherwise replace such nodes for ever, in silence and at a price."""
    keys = internal_kv._internal_kv_list(FAILED_CHECKS)
    faults = [fault.decode() for key in keys if (fault := internal_kv._internal_kv_get(key))]
    for key in keys:
        internal_kv._internal_kv_del(key)
    if faults and fatal:
        raise UserError(f"A worker could not join the cluster. {faults[0]}")
    for each in faults:
        log.warning(f"A worker could not join the cluster. {each}")


def check_cluster() -> None:
    """Refuse a cluster whose workers fail their checks, do not share the storage, or run other code than this one."""
    alive = frozenset(running_by_id())
    tell_of_failed_checks(fatal=len(alive) == 1)
    _check(storage(), alive)


@cache
def _check(root: Location, nodes: frozenset[str]) -> None:
    if len(nodes) == 1 and root == home() and (largest() or _worker_types()):
        raise UserError(f"This cluster will have several nodes, and no storage that they share is set. {SHARING}")
    if len(nodes) <= (expected := sum(kind.get("min_workers", 0) for kind in _worker_types())):
        log.warning(f"Only {len(nodes) - 1} of the cluster's {expected} workers have joined; `ray status` shows them.")
    probe = root / f".probe-{uuid4().hex}"
    write_bytes(probe, b"")
    try:
        faults = on_other_nodes(partial(_fault, probe, _code()))
    finally:
        probe.unlink(missing_ok=True)
    for node, fault in faults.items():
        if fault:
            raise UserError(f"The node {_address(node)} {fault}")


def _fault(probe: Location, code: str) -> str | None:
    if _code() != code:
        return "has other code of cohlab than this machine. Install the same on all; `ray up` does."
    try:
        if not probe.exists():
            return f"does not see what this machine writes to {str(probe).rpartition('/')[0]}. {SHARING}"
        write_bytes(probe, b"")
    except (OSError, StorageFailed) as error:
        return f"cannot use the shared storage. {error}"
    return None


def _code() -> str:
    package = registry.FOLDER.parent
    files = sorted(path for folder in ("models", "platform") for path in (package / folder).rglob("*.py"))
    return sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
