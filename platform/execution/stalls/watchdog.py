"""Watch a job from a thread of its own process, and stop it if it hangs or the time is up.

The job is stopped by the gentlest means that works: an exception from its next heartbeat; one from a signal, which also
ends a sleep or an endless loop; or the end of its worker. Ray then starts the job again, and it fails on its note.
"""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import ceil, inf
from time import monotonic, time
from traceback import extract_stack
from types import FrameType
from typing import TypeVar

from cohlab.models.parts import heartbeat
from cohlab.platform.execution.code_places import place_of
from cohlab.platform.execution.stalls.clock import TICK_SECONDS, Standstill
from cohlab.platform.execution.stalls.freeze_alarm import FreezeAlarm
from cohlab.platform.execution.stalls.limits import PEER_EPOCHS, Limits, longest_peer_epoch
from cohlab.platform.execution.stalls.notes import Note
from cohlab.platform.store.failure import StorageFailed
from cohlab.platform.store.storage import Location, digest
from cohlab.platform.training.job import Job

T = TypeVar("T")

SIGNAL = signal.SIGURG  # ignored by default, so one that comes too late does no harm
RESPONSE_SECONDS = 5  # for a job to give way before its worker is ended
FREEZE_MARGIN_SECONDS = 20  # since the alarm counts by the clock, however loaded the machine is
SUSPECT_SECONDS = 10  # a job that has stood still for this long at the end of its time has failed
PEER_SECONDS = 60  # between two readings of the peers' epochs


class _Interrupt(BaseException):
    """Unwinds a job's thread. An `Exception` might be caught by the model."""


class Watchdog:
    """Watches one piece of work, in the thread that made it. There is no `job` yet while the driver tries a model."""

    def __init__(self, job: Job | None, note_path: Location, limits: Limits, rank: int = 0) -> None:
        self.job = job
        self.limits = limits
        self.note_path = note_path
        self.note: Note | None = None  # once it is decided to stop the job
        self.alarm = None
        if job and not limits.is_on_driver:
            self.alarm = FreezeAlarm(job, digest([note_path.name, rank, limits.timeout]))
        self.pulse = heartbeat.Pulse()
        self.thread = threading.current_thread()
        self.is_working = False
        self.has_ended = threading.Event()
        self.deadline = limits.deadline or inf
        self.cut_at = max(self.deadline, time()) + limits.grace if limits.ends_at_deadline else inf
        self._peer_epoch: float | None = None
        self._peers_read_at = -inf

    def run(self, work: Callable[[], T]) -> T:
        """Return what `work` returns, or raise `Stopped`."""
        self._heed_earlier_tries()
        with self._watching():
            try:
                try:
                    self.is_working = True
                    result = work()
                finally:
                    self.is_working = False  # a signal that comes just before this line is still caught below
            except (_Interrupt, Exception):  # the model may have turned the one into the other
                if not self.note:
                    raise
        if self.note:
            raise self.note.error
        return result

    def _heed_earlier_tries(self) -> None:
        note = Note.read(self.note_path)
        if note and not note.holds_under(self.limits):
            self.note_path.unlink(missing_ok=True)
            note = None
        if not note and self.alarm and (note := self._note_of_freezes(self.alarm.earlier_places)):
            note.write(self.note_path)
            self.alarm.forget()
        if note:
            raise note.error

    def _note_of_freezes(self, places: list[str]) -> Note | None:
        """Judge the job by the places where it froze. Once may be chance: the machine may have been suspended."""
        is_late = time() > self.deadline
        if places and is_late and self.limits.ends_at_deadline:
            return self._new_note(places[-1], None, is_due_to_time=True)
        if len(places) > 1:
            return self._note_of_stall(places[-1], self._longest_standstill(True, is_late), is_late)
        return None

    @contextmanager
    def _watching(self) -> Iterator[None]:
        watcher = threading.Thread(target=self._watch, name="cohlab-watchdog", daemon=True)
        with ExitStack() as stack:  # which unwinds in reverse
            stack.enter_context(heartbeat.listening(self.pulse))
            if self.thread is threading.main_thread():  # no other can take a signal
                stack.callback(signal.signal, SIGNAL, signal.signal(SIGNAL, self._on_signal) or signal.SIG_DFL)
            if self.alarm:
                stack.enter_context(self.alarm.installed())
                self._set_alarm()
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(self.has_ended.set)
            yield

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self.note and self.is_working:
            raise _Interrupt

    def _watch(self) -> None:
        last_progress = None
        standstill = None
        while not self.has_ended.wait(TICK_SECONDS):
            self._set_alarm()
            progress = self.pulse.beats, len(sys.modules)  # a first step may import a large library
            if progress != last_progress or self.pulse.is_paused:
                last_progress = progress
                standstill = None
            elif standstill:
                standstill.tick()
            else:
                standstill = Standstill(self.thread.native_id or 0)
            if note := self._judge(standstill):
                self._stop_job(note)
                return

    def _judge(self, standstill: Standstill | None) -> Note | None:
        """Return why the job is to be stopped now, or None if it may go on."""
        is_late = time() > self.deadline
        if standstill and standstill.seconds >= self.limits.least_standstill(standstill.is_computing, is_late):
            longest = self._longest_standstill(standstill.is_computing, is_late)
            if standstill.seconds >= longest:
                return self._note_of_stall(self._place(), longest, is_late)
        if time() < self.cut_at:
            return None
        stood_seconds = ceil(standstill.seconds) if standstill and self._is_suspect(standstill) else None
        return self._new_note(self._place(), stood_seconds, is_due_to_time=True)

    def _is_suspect(self, standstill: Standstill) -> bool:
        """Return whether a job that is stopped for lack of time looks hung, rather than slow."""
        if standstill.seconds < (self.limits.timeout or SUSPECT_SECONDS):
            return False
        peer_epoch = self._longest_peer_epoch()
        return not standstill.is_computing if peer_epoch is None else standstill.seconds > PEER_EPOCHS * peer_epoch

    def _longest_standstill(self, is_computing: bool, is_late: bool) -> float:
        peer_epoch = None if self.limits.timeout else self._longest_peer_epoch()
        return self.limits.longest_standstill(self.job, peer_epoch, is_computing, is_late)

    def _longest_peer_epoch(self) -> float | None:
        if self.job and monotonic() - self._peers_read_at > PEER_SECONDS:
            with suppress(OSError, StorageFailed):  # the job's own next write will report it
                self._peer_epoch = longest_peer_epoch(self.job)
            self._peers_read_at = monotonic()
        return self._peer_epoch

    def _set_alarm(self) -> None:
        """Put off the end of a frozen worker to when a job that computes would be stopped."""
        if not self.alarm:
            return
        if self.alarm.earlier_places:  # the peers are costly to read, so the first try goes without
            on_time, late = (self._longest_standstill(True, is_late) for is_late in (False, True))
        else:
            on_time, late = (self.limits.least_standstill(True, is_late) for is_late in (False, True))
        seconds = min(on_time, max(late, self.deadline - time()), max(0, self.cut_at - time()))
        self.alarm.ring_in(seconds + FREEZE_MARGIN_SECONDS)

    def _note_of_stall(self, place: str, stood_seconds: float, is_late: bool) -> Note:
        return self._new_note(place, stood_seconds, is_due_to_time=is_late and not self.limits.timeout)

    def _new_note(self, place: str, stood_seconds: float | None, is_due_to_time: bool) -> Note:
        if is_due_to_time:
            return Note(place, stood_seconds, self.limits.deadline, self.limits.ends_at_deadline)
        return Note(place, stood_seconds)

    def _place(self) -> str:
        return place_of(extract_stack(sys._current_frames()[self.thread.ident or 0]))

    def _stop_job(self, note: Note) -> None:
        with suppress(OSError, StorageFailed):  # without its note, the job is merely stopped once more
            note.write(self.note_path)
        self.note = note
        self.pulse.interrupt = _Interrupt
        for _ in range(ceil(RESPONSE_SECONDS / TICK_SECONDS)):
            self._set_alarm()
            if self.has_ended.wait(TICK_SECONDS):
                return
            if self.thread is threading.main_thread():
                signal.pthread_kill(self.thread.ident or 0, SIGNAL)
        if self.alarm:
            self.alarm.forget()
            os._exit(1)
        logging.getLogger("cohlab").warning(f"A job in this process cannot be stopped: {note.error}.")
