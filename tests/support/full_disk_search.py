"""A search whose home fills up. It mounts a small tmpfs there, so run it in a mount namespace of its own."""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from time import sleep

from kill_search import Driver, audit, finished

from cohlab.platform.store.storage import home

TRIALS = 5
WORDS = ["model=cbow", "model.hidden_size=8", "model.freeze_embeddings=true", "model.patience=0", "epochs=8"]
WORDS += [f"trials={TRIALS}", "study=full", "pruner=none"]


def fill():
    with suppress(OSError), (home() / "ballast").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def stored(*words):
    done = subprocess.run([sys.executable, "-m", "platform.stored", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def scenario(corpus, scratch):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", home()], check=True)
    shutil.copytree(corpus, home() / "corpora" / corpus.name)
    driver = Driver(WORDS, scratch)
    assert driver.until(lambda: driver.ended >= 1)
    while driver.process.poll() is None:  # what the search frees is taken too
        fill()
        sleep(0.01)
    assert driver.process.returncode == 1, driver.log
    assert "disk is full" in driver.log.splitlines()[-1], driver.log
    assert "Traceback" not in driver.log, driver.log
    assert "studies/full" in stored()

    (home() / "ballast").unlink()
    seen = finished("full")
    assert 0 < len(seen) < TRIALS
    assert Driver(WORDS, scratch).result()["trials"] == {"complete": TRIALS, "pruned": 0, "failed": 0}
    audit("full", TRIALS, seen)

    fill()
    stored("remove=studies/full")
    assert "studies/full" not in stored()


if __name__ == "__main__":
    scenario(*map(Path, sys.argv[1:]))
