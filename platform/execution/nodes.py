"""List the nodes that a running Ray has or may start, and check that they can work together."""

import logging
import socket
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import ray
from ray._raylet import GcsClient  # type: ignore[attr-defined]
from ray.experimental import internal_kv
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cohlab.models.errors import UserError
from cohlab.models.loading import registry
from cohlab.platform.config.yaml_files import read_yaml
from cohlab.platform.execution.machine import on_cluster
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import Location, home, storage, write_bytes

T = TypeVar("T")
Node = dict[str, float]

LAUNCH_FILE = "~/ray_bootstrap_config.yaml"  # where `ray up` leaves the cluster's file on the head
SHARED_STORAGE_HINT = "Set COHLAB_STORAGE to s3://BUCKET/PREFIX, or to a folder that every node has at the same path."
FAILED_CHECKS = b"cohlab/failed-check/"  # a prefix of keys in the head's key-value store

log = logging.getLogger("cohlab")


def running_by_id() -> dict[str, Node]:
    """Return the resources of each living node, by its id."""
    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def running() -> list[Node]:
    """Return the resources of each living node."""
    return list(running_by_id().values())


def _launch_config() -> dict[str, Any]:
    """Return the file with which `ray up` launched this cluster, or nothing if it did not."""
    path = Path(LAUNCH_FILE).expanduser()
    if not on_cluster() or not path.exists():
        return {}
    return read_yaml(path, typed=True) or {}


def _worker_types() -> list[dict[str, Any]]:
    config = _launch_config()
    node_types = config.get("available_node_types", {})
    if len(node_types) == 1:  # a cluster of given machines has one type, for the head and the workers
        return list(node_types.values())
    return [node_type for name, node_type in node_types.items() if name != config["head_node_type"]]


def largest() -> list[Node]:
    """Return the head and all the workers that the autoscaler may start, or nothing if their sizes are not declared."""
    max_workers = _launch_config().get("max_workers", 0)
    workers: list[Node] = []
    for node_type in _worker_types():
        count = min(max_workers, node_type.get("max_workers", max_workers))
        workers += [node_type["resources"] for _ in range(count)]
    if not any(workers):
        return []
    workers.sort(key=lambda node: (node.get("GPU", 0), node.get("CPU", 0)), reverse=True)
    head = [node for node in running() if "node:__internal_head__" in node]
    return head + workers[:max_workers]


def this_node() -> str:
    """Return the id of this process's node."""
    return ray.get_runtime_context().get_node_id()


def only_on(*node_ids: str) -> dict[str, Any]:
    """Return the Ray options that keep a task or an actor on these nodes."""
    return {"label_selector": {"ray.io/node-id": f"in({','.join(node_ids)})"}}


def on_other_nodes(function: Callable[[], T]) -> dict[str, T]:
    """Call `function` on each node but this one, and return the results by node id. A node that dies is left out."""
    task = ray.remote(num_cpus=0, max_retries=0)(lambda: function())
    calls = {
        node: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote()
        for node in running_by_id().keys() - {this_node()}
    }
    answers = {}
    for node, call in calls.items():
        try:
            answers[node] = ray.get(call)
        except ray.exceptions.RayTaskError as error:
            raise UserError(f"cohlab does not run on the node {_address(node)}: {error.cause}") from error
        except ray.exceptions.RayError:
            continue
    return answers


def _address(node_id: str) -> str:
    return next(node["NodeManagerAddress"] for node in ray.nodes() if node["NodeID"] == node_id)


def ask_gpu_nodes(question: Callable[[], bool]) -> list[bool]:
    """Return the answer of each running node that has GPUs. The same nodes are asked once."""
    with_gpus = frozenset(node for node, resources in running_by_id().items() if resources.get("GPU"))
    return _answers(question, with_gpus) if with_gpus else []


@cache
def _answers(question: Callable[[], bool], node_ids: frozenset[str]) -> list[bool]:
    answers = on_other_nodes(question) | {this_node(): question()}
    return [answer for node, answer in answers.items() if node in node_ids]


def report_failed_check(head: str, fault: str) -> None:
    """Leave a node's fault with the head at `head`, so that the driver can report why the node does not join."""
    key = FAILED_CHECKS + socket.gethostname().encode()
    GcsClient(address=head).internal_kv_put(key, fault.encode(), True, None, timeout=20)


def tell_of_failed_checks(fatal: bool) -> None:
    """Report each fault that a node has left, once: as an error if `fatal`, and otherwise as a warning.

    The autoscaler would otherwise replace such nodes for ever, in silence and at a price.
    """
    keys = internal_kv._internal_kv_list(FAILED_CHECKS)
    faults = [fault.decode() for key in keys if (fault := internal_kv._internal_kv_get(key))]
    for key in keys:
        internal_kv._internal_kv_del(key)
    if faults and fatal:
        raise UserError(f"A worker could not join the cluster. {faults[0]}")
    for message in faults:
        log.warning(f"A worker could not join the cluster. {message}")


def check_cluster() -> None:
    """Refuse a cluster whose workers fail their checks, do not share the storage, or run other code than this one."""
    alive = frozenset(running_by_id())
    tell_of_failed_checks(fatal=len(alive) == 1)
    _check(storage(), alive)


@cache
def _check(root: Location, nodes: frozenset[str]) -> None:
    """Check these nodes against the storage at `root`. Each set of nodes is checked once."""
    if len(nodes) == 1 and root == home() and (largest() or _worker_types()):
        raise UserError(
            f"This cluster will have several nodes, and no storage that they share is set. {SHARED_STORAGE_HINT}"
        )
    joined = len(nodes) - 1
    expected = sum(node_type.get("min_workers", 0) for node_type in _worker_types())
    if joined < expected:
        log.warning(f"Only {joined} of the cluster's {expected} workers have joined; `ray status` shows them.")
    probe = root / f".probe-{uuid4().hex}"
    write_bytes(probe, b"")
    try:
        faults = on_other_nodes(partial(_node_fault, probe, _source_hash()))
    finally:
        probe.unlink(missing_ok=True)
    for node, fault in faults.items():
        if fault:
            raise UserError(f"The node {_address(node)} {fault}")


def _node_fault(probe: Location, source_hash: str) -> str | None:
    """Return what is wrong with the node on which this runs, or None. The driver has written `probe`."""
    if _source_hash() != source_hash:
        return "has other code of cohlab than this machine. Install the same on all; `ray up` does."
    try:
        if not probe.exists():
            return f"does not see what this machine writes to {str(probe).rpartition('/')[0]}. {SHARED_STORAGE_HINT}"
        write_bytes(probe, b"")
    except (OSError, StorageFailed) as error:
        return f"cannot use the shared storage. {error}"
    return None


def _source_hash() -> str:
    """Return a hash of cohlab's source files."""
    package = registry.FOLDER.parent
    files = sorted(path for folder in ("models", "platform") for path in (package / folder).rglob("*.py"))
    return sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
