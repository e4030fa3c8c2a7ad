"""Why a job was stopped. It is noted in the job's folder, where a restarted worker or a later command finds it."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from typing import Self

from cohlab.platform.execution.stalls.limits import Limits
from cohlab.platform.store.failure import CutShort, Stalled, Stopped
from cohlab.platform.store.storage import Location, entries, read_json, write_json
from cohlab.platform.training.job import Job

NO_PROGRESS = "it made no progress"
TIME_WAS_UP = "the time was up"


@dataclass(frozen=True)
class Note:
    """That a job was stopped in one of its tasks, and where it stood."""

    place: str
    stood_seconds: float | None  # None if it was cut short
    deadline: float | None = None  # if `time=` had a part in it; then only jobs with the same limits heed the note
    ends_at_deadline: bool = False

    @classmethod
    def read(cls, path: Location) -> Self | None:
        """Return the note at `path`, or None if there is none that can be read."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            return cls(**read_json(path))
        return None

    def write(self, path: Location) -> None:
        """Store the note."""
        write_json(path, asdict(self))

    @property
    def error(self) -> Stopped:
        """The job's failure."""
        if self.stood_seconds is None:
            return CutShort(f"{TIME_WAS_UP}, at {self.place}")
        return Stalled(
            f"{NO_PROGRESS} for {self.stood_seconds:g} s, at {self.place}; "
            "if it is only slow, a longer trial_timeout= tries it again"
        )

    def is_outlasted_by(self, timeout: float | None) -> bool:
        """Return whether the user now allows a longer standstill than the one that was seen."""
        return self.stood_seconds is not None and (timeout or 0) > self.stood_seconds

    def holds_under(self, limits: Limits) -> bool:
        """Return whether a job with these limits should fail at once, rather than try again."""
        if self.deadline is None:
            return not self.is_outlasted_by(limits.timeout)
        return (self.deadline, self.ends_at_deadline) == (limits.deadline, limits.ends_at_deadline)


def note_path(folder: Location, task: str) -> Location:
    """Return where the note of a task lies, in the folder of its job."""
    return folder / f"stopped-{task}.json"


def tells_of_a_stall(reason: str | None) -> bool:
    """Return whether the stored reason of a failure is that of `Stalled`."""
    return reason is not None and reason.startswith(NO_PROGRESS)


def deserves_another_try(job: Job, timeout: float | None, has_time_limit: bool) -> bool:
    """Return whether a job that has stalled would now get longer, by this `trial_timeout=` or for lack of a `time=`."""
    names = [file.name for file in entries(job.folder) if fnmatchcase(file.name, note_path(job.folder, "*").name)]
    notes = [note for name in names if (note := Note.read(job.folder / name))]
    if notes and not has_time_limit and all(note.deadline is not None for note in notes):
        return True
    # One that stalled in the driver has no note here. Its own decides, when it is tried again.
    return timeout is not None and all(note.is_outlasted_by(timeout) for note in notes)
