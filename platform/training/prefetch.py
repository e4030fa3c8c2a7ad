"""Build a GPU's batches in a thread, ahead of the steps that take them."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from cohlab.models.batch import Batch

Example = tuple[Batch, *tuple[Tensor, ...]]  # the arguments of `Model.forward`

AHEAD = 4  # batches


def prefetched(
    build: Callable[[int], Example], steps: Iterable[int], device: torch.device
) -> Generator[Example, None, None]:
    """Yield `build` of each step, in order and still on the host."""
    if device.type == "cpu":  # a thread would only take the steps' core
        yield from map(build, steps)
        return

    def pinned(step: int) -> Example:
        if device.type != "cuda":
            return build(step)
        batch, *targets = build(step)
        with torch.cuda.device(device):  # a new thread starts on the first GPU
            return batch.pin_memory(), *(target.pin_memory() for target in targets)

    with ThreadPoolExecutor(1, "cohlab-batches") as thread:
        pending: deque[Future[Example]] = deque()
        for step in steps:
            pending.append(thread.submit(pinned, step))
            if len(pending) > AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
