"""The searches of an ablation's variants."""

import errno

from cohlab.platform.search import tuner
from cohlab.platform.store.storage import home


def test_a_full_disk_stops_the_ablation_and_is_no_variants_failure(released, local_ray, monkeypatch):
    tune_runs = []

    def on_a_full_disk(studies, resources):
        tune_runs.append([study.history.name for study in studies])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tuner, "run_trials", on_a_full_disk)
    words = [each for each in released.expected["ablation"]["words"] if not each.startswith("study=")]
    status, out, err = released.cli(*words, "trials=2")
    assert (status, out, len(tune_runs)) == (1, "", 1), err
    assert len(tune_runs[0]) > 1  # every variant's study
    assert f"error: The disk is full at {home()}" in err
