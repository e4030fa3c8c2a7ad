"""A home that a batch job uses is kept from other machines and other jobs."""

import os
import socket

import pytest

from cohlab.models.errors import UserError
from cohlab.platform.store import claims


@pytest.fixture
def killed_job(home):
    home.mkdir()
    (home / claims.NAME).write_text("7 gone")
    return home / claims.NAME


def test_only_the_jobs_own_machine_may_open_the_home(home, cli, monkeypatch):
    own = socket.gethostname()
    with claims.claimed("7"):
        assert cli("stored")[0] == 0
        monkeypatch.setattr(socket, "gethostname", lambda: "login")
        status, _, error = cli("stored")
        assert (status, f"in use by job 7 on {own}" in error) == (2, True)
    assert cli("stored")[0] == 0


def test_a_second_job_is_refused_and_takes_nothing(home, monkeypatch):
    monkeypatch.setattr(claims, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(claims, "MISSED_BEATS", 1000)
    with claims.claimed("7"):
        with pytest.raises(UserError, match=r"job 7 .* its own COHLAB_HOME"), claims.claimed("8"):
            pass
        assert (home / claims.NAME).read_text().startswith("7 ")


def test_the_claim_of_a_killed_job_lapses(killed_job, cli):
    assert cli("stored")[0] == 2
    os.utime(killed_job, (0, 0))
    assert cli("stored")[0] == 0


@pytest.mark.parametrize(("job", "beat"), [("7", 1000), ("8", 0.02)])
def test_it_passes_to_the_same_job_at_once_and_to_another_in_time(killed_job, job, beat, monkeypatch):
    monkeypatch.setattr(claims, "BEAT_SECONDS", beat)
    with claims.claimed(job):
        assert killed_job.read_text() == f"{job} {socket.gethostname()}"
    assert not killed_job.exists()
