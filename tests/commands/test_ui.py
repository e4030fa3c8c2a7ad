"""`cohlab ui`, on the home that the first release wrote."""

import shutil
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from servers import answers, free_port, user_interface

from cohlab.platform.commands.ui import _listener
from cohlab.platform.tracking import front_page
from cohlab.platform.tracking.client import connect


def test_a_named_port_that_is_taken_is_refused_before_mlflow_loads():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        line = [sys.executable, "-X", "importtime", "-m", "platform.ui", f"port={port}"]
        done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"error: Port {port} cannot be used (Address already in use)" in done.stderr
    assert not {"mlflow", "torch"} & {each.split("|")[-1].strip() for each in done.stderr.splitlines()}


def test_otherwise_a_free_port_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken, _listener(taken.getsockname()[1], was_typed=False) as free:
        assert free.getsockname()[0] == "127.0.0.1"
        assert free.getsockname() != taken.getsockname()


def test_the_first_releases_runs_get_results_and_models_once(released):
    client, experiment = connect()
    for _ in range(2):
        front_page.fill_in(client, experiment)
    listed = client.search_runs([experiment], front_page.TOP_LEVEL)
    assert [each.data.tags["kind"] for each in listed] == ["study", "ablation", "study", "run", "run"]
    unfinished, ablation, study, own, train = listed
    printed = {name: each.get("result") for name, each in released.expected.items()}
    assert "result" not in unfinished.data.tags
    row = printed["ablation"]["rows"][1]
    assert ablation.data.tags["result"] == f"dev tau against the baseline: {row['variant']} {row['verdict']}"
    assert f"test discrimination {printed['finished']['test']['discrimination']:.3f}" in study.data.tags["result"]
    assert f"test tau {printed['train']['test']['tau']:.3f}" in train.data.tags["result"]
    linked = [(each.source_run_id, each.tags["cohlab.run"]) for each in client.search_logged_models([experiment])]
    best = {"finished": study, "own": own, "train": train}
    assert sorted(linked) == sorted((run.info.run_id, released.run_id(name)) for name, run in best.items())


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_bare_address_lists_results_and_leads_to_a_best_model(released):
    from playwright.sync_api import expect, sync_playwright

    port = free_port()
    with user_interface(f"port={port}") as link, sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])
        page = browser.new_page(viewport={"width": 1500, "height": 900})
        page.context.set_default_timeout(120_000)
        page.goto(f"http://127.0.0.1:{port}")
        model = page.get_by_role("link", name="dcm on stories")
        model.wait_for()
        assert urlsplit(page.url).fragment.startswith(urlsplit(link).fragment)
        expect(page.get_by_text("5 matching runs")).to_be_visible()
        expect(page.get_by_text("best of 3 trials")).to_be_in_viewport()
        with page.expect_popup() as opened:
            model.click()
        files = opened.value.get_by_role("link", name="its files").get_attribute("href")
        assert files.endswith(f"/runs/{released.run_id('finished')}/artifacts/model")
        opened.value.get_by_role("link", name="Model registry").wait_for()  # GenAI's mode has none
    assert not answers(port)
