"""Progress on stderr: a live bar on a terminal, and plain lines in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from cohlab.platform.cli.output import stderr

if TYPE_CHECKING:
    from cohlab.platform.search.trials import Status
    from cohlab.platform.training.job import Job
    from cohlab.platform.training.loop import Epoch

Update = Callable[[int, int | None, str], None]  # done, total, detail


@contextmanager
def progress(unit: str) -> Iterator[Update]:
    columns = (
        unit,
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(
        *columns, console=stderr, transient=True, disable=not stderr.is_terminal, refresh_per_second=2
    ) as bar:
        task, printed = bar.add_task("starting", total=None), 0

        def update(done: int, total: int | None, detail: str) -> None:
            nonlocal printed
            bar.update(task, completed=done, total=total, description=detail)
            if done != printed and not stderr.is_terminal:
                stderr.print(f"{unit} {done}/{total or '?'}  {detail}", soft_wrap=True)
            printed = done

        yield update


def trial_watcher(update: Update) -> "Callable[[Status], None]":
    def watch(status: "Status") -> None:
        parts = [] if status.best is None else [f"best {status.best:.3f}"]
        parts += [f"{count} {state}" for state, count in status.ended.items() if count]
        parts += [
            f"#{number} epoch {epoch.number}: {epoch.best:.3f}" for number, epoch in list(status.running.items())[:4]
        ]
        update(sum(status.ended.values()), status.total, ", ".join(parts))

    return watch


def epoch_watcher(update: Update) -> "Callable[[Job, Epoch], None]":
    def watch(job: "Job", epoch: "Epoch") -> None:
        loss = "" if epoch.loss is None else f"loss {epoch.loss:.4f}, "
        update(
            epoch.number,
            job.epochs,
            f"{loss}{'folds' if job.folds else 'dev'} {job.metric} {epoch.score:.3f}",
        )

    return watch
