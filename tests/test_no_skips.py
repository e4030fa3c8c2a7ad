"""In CI only a test that needs a GPU, or the lack of one, may be skipped."""

TESTS = """
import pytest

def test_in_the_body():
    pytest.skip("needs a program")

@pytest.mark.skipif(True, reason="needs a library")
def test_by_a_marker(): ...

@pytest.mark.cuda
def test_with_a_gpu(): ...

@pytest.mark.cuda(available=False)
def test_without_one(): ...
"""


def test_any_other_skip_fails(pytester):
    import torch  # noqa: F401  (pytester unloads what a run imports, and torch cannot load twice)

    pytester.makepyfile(test_some=TESTS, test_whole_file="import pytest\npytest.importorskip('not_installed')")
    options = ["-p", "no_skips", "-p", "no:xdist", "-W", "ignore", "--continue-on-collection-errors"]
    pytester.runpytest(*options).assert_outcomes(passed=1, skipped=4)
    pytester.runpytest(*options, "--no-skips").assert_outcomes(passed=1, skipped=1, failed=1, errors=2)
