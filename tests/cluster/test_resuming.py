import pytest

from cohlab.platform.cluster.slurm import resumable


@pytest.mark.parametrize(
    ("line", "is_named"),
    [
        ("cohlab tune model=dcm", True),
        ("/env/bin/python3.11 -u -m platform.ablate", True),
        ("python -m cohlab.platform.tune", True),
        ("cohlab tune study=mine", False),
        ("python script.py -m platform.tune", False),
        ("cohlab train", False),
    ],
)
def test_a_search_gets_the_jobs_name_however_it_is_started(line, is_named):
    assert resumable(line.split(), "7") == line.split() + ["study=slurm-7"] * is_named
