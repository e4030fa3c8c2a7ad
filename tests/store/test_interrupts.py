"""Which interrupts wait, and for how long. tests/cli/test_interrupted_calls.py has the real libraries."""

import signal
import sys
from importlib import import_module
from time import sleep

import pytest

from cohlab.models.loading.registry import model_type
from cohlab.platform.store import interrupts
from cohlab.platform.store.interrupts import finishing_imports, raise_if_interrupted, uninterrupted

PRESS = "import signal\nsignal.raise_signal(signal.SIGINT)\n"
FOR_EVER = 10_000  # seconds


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Returns a function that imports a module with the given source."""

    def load(source):
        (tmp_path / "slow_library.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return import_module("slow_library")

    yield load
    sys.modules.pop("slow_library", None)


@pytest.mark.parametrize("seconds_after", [0, FOR_EVER])
def test_ctrl_c_takes_effect_once_the_import_has_ended(library, seconds_after):
    @finishing_imports()
    def call():
        library(f"{PRESS * 2}whole = True")
        sleep(seconds_after)

    with pytest.raises(KeyboardInterrupt):
        call()
    assert sys.modules["slow_library"].whole


def test_a_waiting_ctrl_c_can_be_made_to_take_effect(library, monkeypatch):
    monkeypatch.setattr(interrupts, "POLL_SECONDS", FOR_EVER)
    with finishing_imports():
        library(PRESS)
        with pytest.raises(KeyboardInterrupt):
            raise_if_interrupted()
        raise_if_interrupted()  # only once


def test_an_import_that_hangs_is_cut_short_by_a_later_ctrl_c(library, monkeypatch):
    monkeypatch.setattr(interrupts, "PATIENCE_SECONDS", 0.1)
    with pytest.raises(KeyboardInterrupt), finishing_imports():
        library(f"{PRESS}import time\ntime.sleep(0.2)\n{PRESS}time.sleep({FOR_EVER})")
    assert "slow_library" not in sys.modules


def test_a_call_from_a_module_that_is_being_imported_does_not_wait_for_that(library):
    source = f"from {interrupts.__name__} import finishing_imports\nwith finishing_imports():\n    exec({PRESS!r})\n"
    with pytest.raises(KeyboardInterrupt) as raised:
        library(f"{source}    raise AssertionError('it went on')")
    assert raised.value.__context__ is None


def test_a_users_model_file_is_interrupted_at_once(tmp_path):
    (tmp_path / "mine.py").write_text(f"{PRESS}raise AssertionError('it went on')")
    with pytest.raises(KeyboardInterrupt) as raised, finishing_imports():
        model_type(str(tmp_path / "mine.py"))
    assert raised.value.__context__ is None


def test_an_uninterrupted_block_ends_first():
    steps = []

    @finishing_imports()
    def call():
        with uninterrupted("it has ended"):
            signal.raise_signal(signal.SIGINT)
            steps.append("within")
        steps.append("after")

    with pytest.raises(KeyboardInterrupt):
        call()
    assert steps == ["within"]


def test_a_signal_that_comes_twice_does_not_cut_the_cleanup_short(monkeypatch):
    monkeypatch.setattr(interrupts, "ECHO_SECONDS", FOR_EVER)
    steps = []

    @finishing_imports()
    def call():
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            signal.raise_signal(signal.SIGINT)
            steps.append("cleaned up")

    with pytest.raises(KeyboardInterrupt):
        call()
    assert steps == ["cleaned up"]
