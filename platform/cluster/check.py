"""Check that a node can train and reach the storage, before it starts Ray.

python -m cohlab.platform.cluster.check head | worker [HEAD'S PORT]
"""

import json
import os
import socket
import sys
from collections.abc import Callable
from uuid import uuid4

from cohlab.models.errors import UserError
from cohlab.platform.execution import gpu_listing
from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.store.gpu_access import may_use_gpus
from cohlab.platform.store.locks import locked
from cohlab.platform.store.storage import entries, remove_folder, storage, write_bytes


def promised_gpus() -> int:
    """Return how many GPUs Ray will offer: those that the cluster's file declares, or Slurm gave, or the node has."""
    declared = json.loads(os.environ.get("RAY_OVERRIDE_RESOURCES") or "{}")
    if "GPU" in declared:
        return int(declared["GPU"])
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return sum(device not in ("", "-1", "NoDevFiles") for device in visible.split(","))
    return gpu_listing.count() if may_use_gpus() else 0


def train_a_step(device: str) -> None:
    """Raise unless a gradient step lowers a tiny model's loss. On a GPU its layers load cuDNN and cuBLAS."""
    import torch

    torch.manual_seed(0)
    convolution, lstm, linear = torch.nn.Conv1d(8, 8, 3), torch.nn.LSTM(8, 8), torch.nn.Linear(8, 1)
    weights = list(torch.nn.ModuleList([convolution, lstm, linear]).to(device).parameters())
    words = torch.randn(4, 8, 10).to(device)  # [batch, features, length]
    losses = []
    for _ in range(2):
        states, _ = lstm(convolution(words).permute(2, 0, 1))
        loss = (linear(states) - 1).square().mean()
        losses.append(loss.item())
        for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
            weight.data -= 0.05 * gradient
    if not losses[1] < losses[0]:
        raise RunFailed(f"A step on {device} took the loss from {losses[0]:g} to {losses[1]:g}.")


def _check_training() -> str:
    import torch

    promised = promised_gpus()
    if not promised:
        train_a_step("cpu")
        return "a step on the CPU"
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:
        raise RunFailed(f"It has {promised} GPU(s), which torch {torch.__version__} cannot use: {error}") from None
    usable = torch.cuda.device_count()
    if usable < promised:
        raise RunFailed(f"It should have {promised} GPUs, and torch finds {usable}.")
    for index in range(promised):
        train_a_step(f"cuda:{index}")
    return f"a step on each of {promised} GPU(s) ({torch.cuda.get_device_name(0)})"


def _check_storage() -> str:
    folder = storage() / f".probe-{uuid4().hex}"
    probe = folder / "probe"
    data = uuid4().bytes
    with locked(folder):
        write_bytes(probe, data)
        reads_back = probe.read_bytes() == data and probe.name in [entry.name for entry in entries(folder)]
    remove_folder(folder)
    if not reads_back:
        raise RunFailed(f"{storage()} does not give back what was written to it.")
    return f"the storage at {storage()}"


def _check_tracking() -> str:
    from cohlab.platform.search import database
    from cohlab.platform.tracking.client import connect

    connect()
    if not database.server():
        return "MLflow"
    with database.reading() as studies:
        next(studies, None)
    return "MLflow and PostgreSQL"


def check(head: bool) -> str:
    """Run the checks and say what passed, or raise `UserError`. Only the head needs to reach MLflow."""
    checks: dict[str, Callable[[], str]] = {"storage": _check_storage, "training": _check_training}
    if head:
        checks["tracking"] = _check_tracking
    passed = []
    for name, run_check in checks.items():
        try:
            passed.append(run_check())
        except Exception as error:
            cause = str(error) if isinstance(error, UserError | RunFailed) else f"{type(error).__name__}: {error}"
            raise UserError(f"{socket.gethostname()} failed its check of {name}. {scrubbed(cause)}") from error
    return f"{socket.gethostname()} passed its check: {'; '.join(passed)}."


def main(role: str, port: str = "6379") -> None:
    """Check this node as a head or a worker, and exit 2 if it fails."""
    try:
        print(check(head=role == "head"))
    except UserError as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        if role == "worker" and (head := os.environ.get("RAY_HEAD_IP")):  # nobody reads the autoscaler's log
            from cohlab.platform.execution.nodes import report_failed_check

            report_failed_check(f"{head}:{port}", str(error))
        sys.exit(2)


if __name__ == "__main__":
    if sys.argv[1:2] not in (["head"], ["worker"]):
        sys.exit(__doc__)
    main(*sys.argv[1:3])
