"""From `prepare to=`, through a tool that answers its questions, to `compare`."""

import json

import pytest
import toy

import cohlab


@pytest.fixture(scope="module")
def folder(tmp_path_factory, local_ray):
    folder = tmp_path_factory.mktemp("predictions")
    (folder / "toy.jsonl").write_text("\n".join(json.dumps({"sentences": text}) for text in toy.texts(200, seed=7)))
    return folder


def test_a_models_own_answers_score_as_the_model_does(folder, cli):
    data = {"data": folder / "toy.jsonl", "data_options": {"dimensions": 8, "word2vec_passes": 1, "leaks": "keep"}}
    small = {"encoder": "cbow", "hidden_size": 16, "batch_size": 16, "epochs": 1, "epoch_steps": 1}
    run = cohlab.train("pairwise", params=small, **data)
    cohlab.prepare(to=folder / "files", **data)
    status, _, err = cli("prepare", f"data={folder}/toy.jsonl", f"to={folder}/files")
    assert (status, "nothing is overwritten" in err) == (2, True)

    orders, scores = folder / "orders.txt", folder / "scores.jsonl"
    orders.write_text(cli("order", f"run={run.run}", f"input={folder}/files/to_order.jsonl", "format=json")[1])
    scores.write_text(cli("score", f"run={run.run}", f"input={folder}/files/to_score.jsonl", "format=json")[1])

    ordered = cohlab.compare([run, orders], metric="tau")
    assert [row["mean"] for row in ordered.rows] == pytest.approx([run.test["tau"]] * 2)
    assert ordered.rows[1]["variant"] == "orders.txt"
    scored = cohlab.compare([scores, run])
    assert scored.metric == "discrimination"
    assert [row["mean"] for row in scored.rows] == pytest.approx([run.test["discrimination"]] * 2, abs=0.02)

    alone = [f"runs={orders},{orders}", f"data={folder}/toy.jsonl", "data.leaks=keep"]
    rows = json.loads(cli("compare", *alone, "split=test", "format=json")[1])["rows"]
    assert rows[0]["mean"] == pytest.approx(run.test["tau"])
    for words, cause in [
        (alone[:1], "data="),
        (alone, "add split=test"),
        ([*alone, "metric=discrimination"], "orders.txt gives tau"),
        ([f"runs={orders},absent.jsonl"], "Cannot read absent.jsonl"),
    ]:
        status, _, err = cli("compare", *words)
        assert (status, cause in err) == (2, True), err
