"""A node's self-check, before it starts Ray.

python -m cohlab.platform.cluster.check head | worker [HEAD'S PORT]
"""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable
from uuid import uuid4

from cohlab.models.errors import UserError
from cohlab.platform.store.credentials import scrubbed
from cohlab.platform.store.failure import RunFailed
from cohlab.platform.store.locks import locked
from cohlab.platform.store.s3 import S3Path
from cohlab.platform.store.storage import entries, remove_folder, storage, write_bytes


def promised_gpus() -> int:
    """Those that Ray will offer: what the cluster's file declares, what the scheduler gave, or all that there are."""
    if "GPU" in (declared := json.loads(os.environ.get("RAY_OVERRIDE_RESOURCES") or "{}")):
        return int(declared["GPU"])
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return sum(each not in ("", "-1", "NoDevFiles") for each in visible.split(","))
    if not shutil.which("nvidia-smi"):
        return 0
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60).stdout
    return sum(line.startswith("GPU ") for line in listed.splitlines())


def train_a_step(device: str) -> None:
    """Through a convolution, an LSTM and a product, for which a GPU loads cuDNN's libraries and cuBLAS."""
    import torch

    torch.manual_seed(0)
    layers = torch.nn.ModuleList([torch.nn.Conv1d(8, 8, 3), torch.nn.LSTM(8, 8), torch.nn.Linear(8, 1)]).to(device)
    words, losses = torch.randn(4, 8, 10).to(device), []
    for _ in range(2):
        loss = (layers[2](layers[1](layers[0](words).permute(2, 0, 1))[0]) - 1).square().mean()
        losses.append(loss.item())
        weights = list(layers.parameters())
        for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
            weight.data -= 0.05 * gradient
    if not losses[1] < losses[0]:
        raise RunFailed(f"A step on {device} took the loss from {losses[0]:g} to {losses[1]:g}.")


def _devices() -> str:
    import torch

    if not (promised := promised_gpus()):
        train_a_step("cpu")
        return "a step on the CPU"
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:
        raise RunFailed(f"It has {promised} GPU(s), which torch {torch.__version__} cannot use: {error}") from None
    if (found := torch.cuda.device_count()) < promised:
        raise RunFailed(f"It should have {promised} GPUs, and torch finds {found}.")
    for index in range(promised):
        train_a_step(f"cuda:{index}")
    return f"a step on each of {promised} GPU(s) ({torch.cuda.get_device_name(0)})"


def _storage() -> str:
    folder, data, note = storage() / f".probe-{uuid4().hex}", uuid4().bytes, ""
    with locked(folder):
        write_bytes(probe := folder / "probe", data)
        sound = probe.read_bytes() == data and probe.name in [each.name for each in entries(folder)]
        if isinstance(probe, S3Path) and probe.write_if_still(None, data):
            note = " (it has no conditional writes, so a run may now and then be trained twice)"
    remove_folder(folder)
    if not sound:
        raise RunFailed(f"{storage()} does not give back what was written to it.")
    return f"the storage at {storage()}{note}"


def _tracking() -> str:
    from cohlab.platform.search import database
    from cohlab.platform.tracking.client import connect

    connect()
    if not database.server():
        return "MLflow"
    with database.reading() as studies:
        next(studies, None)
    return "MLflow and PostgreSQL"


def check(head: bool) -> str:
    """What passed, or a `UserError`. Only the driver tracks, so only the head needs to reach MLflow."""
    parts: dict[str, Callable[[], str]] = {"storage": _storage, "training": _devices}
    passed = []
    for name, part in (parts | {"tracking": _tracking} if head else parts).items():
        try:
            passed.append(part())
        except Exception as error:
            cause = str(error) if isinstance(error, UserError | RunFailed) else f"{type(error).__name__}: {error}"
            raise UserError(f"{socket.gethostname()} failed its check of {name}. {scrubbed(cause)}") from error
    return f"{socket.gethostname()} passed its check: {'; '.join(passed)}."


def main(role: str, port: str = "6379") -> None:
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
