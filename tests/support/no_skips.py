"""A pytest plug-in. With `--no-skips`, as in CI, a skipped test fails unless it is marked `cuda`."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that is skipped, unless it is marked cuda")


def pytest_runtest_setup(item):
    if marker := item.get_closest_marker("cuda"):
        import torch

        needed = marker.kwargs.get("available", True)
        if torch.cuda.is_available() != needed:
            pytest.skip("needs a GPU" if needed else "needs a machine without a GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if item.config.getoption("no_skips") and not item.get_closest_marker("cuda"):
        _fail_if_skipped(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if collector.config.getoption("no_skips"):
        _fail_if_skipped(report)
    return report


def _fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        report.outcome, report.longrepr = "failed", f"--no-skips forbids this. {reason}"
