"""A program with settings of its own that calls cohlab. It writes what it finds to found.json."""

import json
import logging
import os
import signal
import sys
import threading
import warnings
from pathlib import Path
from unittest.mock import patch

import mlflow
import optuna
import ray
import torch
from sklearn.linear_model import LinearRegression

import cohlab
from cohlab.platform.cli.caller_state import preserving_caller_state
from cohlab.platform.testing import toy

TEXTS, SMALL = toy.texts(40), {"word2vec_passes": 1}
ALONE = {"finalists": 1, "gain": False}
SEARCH = {"space": {"hidden_size": [4, 8, 12]}, "trials": 3, "epochs": 1, "study": "cut", "data_options": SMALL}


def interrupt(number, frame):
    raise KeyboardInterrupt


class InterruptingStderr:
    """Ctrl-C, once, when the first trial has ended."""

    sent = False

    def write(self, text):
        if "trial 1/3" in text and not self.sent:
            self.sent = True
            os.kill(os.getpid(), signal.SIGINT)
        return sys.__stderr__.write(text)

    def __getattr__(self, name):
        return getattr(sys.__stderr__, name)


def state():
    loggers = [logging.getLogger(name) for name in ("", "mine", "cohlab", "mlflow", "optuna", "ray")]
    run = mlflow.get_run(mlflow.active_run().info.run_id)
    return {
        "signals": [repr(signal.getsignal(each)) for each in signal.valid_signals()],
        "loggers": [(each.level, list(map(id, each.handlers)), each.propagate, each.disabled) for each in loggers],
        "environment": {name: value for name, value in os.environ.items() if not name.startswith("RAY_")},
        "hooks": [id(sys.stdout), id(sys.stderr), id(sys.excepthook), repr(warnings.filters), os.getcwd()],
        "torch": [torch.get_num_threads(), torch.is_grad_enabled(), str(torch.get_default_dtype())],
        "random": hash(torch.get_rng_state().numpy().tobytes()),
        "denormal": (torch.tensor(1e-38, dtype=torch.float32) / 10).item(),
        "mlflow": [mlflow.get_tracking_uri(), run.info.run_id, run.info.status, run.data.to_dictionary()],
    }


for each in (signal.SIGINT, signal.SIGTERM):
    signal.signal(each, interrupt)
logging.basicConfig(filename="mine.log", filemode="w", level=logging.ERROR)  # once closed, such a file stays closed
optuna.logging.set_verbosity(optuna.logging.DEBUG)
torch.set_num_threads(3)
torch.set_grad_enabled(False)
torch.set_default_dtype(torch.float64)
sys.stderr = InterruptingStderr()
mlflow.set_tracking_uri("sqlite:///" + os.path.abspath("mine.db"))
mlflow.sklearn.autolog()
mlflow.start_run()
found = {"before": state()}

with patch.object(ray, "init", wraps=ray.init) as starts:
    thread = threading.Thread(target=lambda: found.update(in_thread=cohlab.prepare(TEXTS[:9]).documents))
    thread.start()
    while thread.is_alive() and not starts.called:
        thread.join(0.1)
    print("the caller's own line")
    thread.join()
    starts.reset_mock()
    try:
        cohlab.tune("cbow", TEXTS, **SEARCH, **ALONE)
    except KeyboardInterrupt:
        found["interrupted"] = state()
    found["trials"] = cohlab.tune("cbow", TEXTS, **SEARCH, **ALONE).trials
    found["trained"] = cohlab.train("cbow", TEXTS, epochs=1, seed=1, data_options=SMALL).test
    with preserving_caller_state("sklearn"):  # as the models that read parses do
        LinearRegression().fit([[0], [1]], [0, 1])
    found |= {"starts": starts.call_count, "after": state()}

logging.getLogger("mine").error("still logging")
Path("found.json").write_text(json.dumps(found))
