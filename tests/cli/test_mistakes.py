"""A user's mistake exits 2 with one message, before anything is stored."""

import subprocess
import sys

import pytest

from cohlab.platform.config.commands import COMMANDS


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tuen", "Did you mean 'tune'"),
        ("tune model=dmc", "Did you mean 'dcm'"),
        ("tune trails=3", "Did you mean 'trials'"),
        ("tune filters=3", "Did you mean 'model.filters'"),
        ("train model.filtres=3", "Did you mean 'model.filters'"),
        ("train dcm", "key=value"),
        ("train seed=1 seed=2", "twice"),
        ("train model.dropout=2", "model.dropout must be at most"),
        ("train model.learning_rate=nan", "must be a number"),
        ("train model.similarity=maybe", "true or false"),
        ("train model.filters=1,2", "several values"),
        ("train seed=1,2", "one value"),
        ("train preset=papr", "Did you mean 'paper'"),
        ("tune model.metric=tau,pmr", "Unknown key"),
        ("tune trials=0", "at least 1"),
        ("tune time=soon", "duration"),
        ("tune max_cost=3", "needs cost="),
        ("tune folds=1", "at least 2, or 0"),
        ("tune start_from=nothing", "no study named 'nothing'"),
        ("tune metric=f1", "must be one of"),
        ("tune space=absent.yaml", "absent.yaml"),
        ("tune model.clique_size=choice(1,3)", "at least 2"),
        ("tune sampler=grid model.filters=range(1,900)", "the limit is"),
        ("tune data=absent.csv", "absent.csv"),
        ("tune workers=100000", "CPUs"),
        ("train gpus=64", "GPU"),
        ("order", "run= is needed"),
        ("ablate seeds=1", "at least 2"),
        ("ablate factors=similarty", "Did you mean 'similarity'"),
        ("ablate model.similarty=true,false", "model.similarity"),
        ("ablate model.clique_size=3,3", "no variant but the baseline"),
        ("ablate model=cnn,cnn", "no variant but the baseline"),
        ("ablate model.dropout=interval(0,1)", "needs levels"),
        ("ablate design=factorial model.filters=range(1,900) model.hidden_size=range(1,900)", "the limit is 256"),
        ("ablate seeds=1000", "the limit is 5,000"),
        ("ablate model=cnn,lstm model.dropout=0,0.5", "takes no factors"),
        ("ablate baseline=nothing", "no finished study"),
    ],
)
def test_one_message_and_no_state(cli, home, line, message):
    status, out, err = cli(*line.split())
    assert (status, out) == (2, "")
    assert message in err
    assert err.count("\n") == 1
    assert not home.exists()


def test_an_unknown_run(cli):
    status, _, err = cli("score", "run=x' OR 1=1")
    assert status == 2
    assert "There is no run" in err


def test_help_imports_nothing_heavy():
    script = f"""
import sys
from cohlab.platform.cli.main import main
for name in {list(COMMANDS)}:
    sys.argv = ["cohlab", name, "model=context", "--help"]
    main()
assert not sys.modules.keys() & {{"torch", "ray", "mlflow", "optuna", "pyarrow", "numpy"}}
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "model.priming=true" in done.stdout
    assert "sampler=tpe" in done.stdout
