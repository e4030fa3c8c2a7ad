"""The language model's scores, against what the library computes directly."""

from itertools import permutations

import pytest
import tiny_networks
import torch
import toy
from scoring import orders, scores

from cohlab.models.errors import UserError
from cohlab.platform.execution.resources import Resources

TEXT = ["First w1 w2.", "W3 second.", "W4 w5 third w6."]


def model(**changes):
    return toy.model("lm", **tiny_networks.settings("lm") | changes)


def log_probabilities(lm, text):
    ids = torch.tensor([[lm.start, *lm.tokenizer(text, add_special_tokens=False)["input_ids"]]])
    return lm.network.eval()(input_ids=ids).logits[0, :-1].log_softmax(1).gather(1, ids[0, 1:, None]).numpy()


def test_the_score_is_the_mean_log_likelihood():
    lm, texts = model(), [TEXT, TEXT[::-1], TEXT[:1]]
    assert scores(lm, texts) == pytest.approx(
        [log_probabilities(lm, " ".join(text)).mean() for text in texts], abs=1e-5
    )


def test_each_sentence_alone_can_be_subtracted():
    lm = model(subtract_alone=True)
    gain = log_probabilities(lm, " ".join(TEXT)).sum() - sum(log_probabilities(lm, each).sum() for each in TEXT)
    assert scores(lm, [TEXT, TEXT[:1]]) == pytest.approx([gain / 8, 0], abs=1e-5)


@pytest.mark.parametrize("length", [1, 9, 10, 14, 100])
def test_windows_score_each_piece_once_and_after_some_context(length):
    sequence = tuple(range(10, 10 + length))
    windows = list(model(window=9).windows(0, sequence))
    assert [piece for window in windows for piece in window.targets if piece > 0] == list(sequence)
    assert all(len(window.inputs) == len(window.targets) <= 9 for window in windows)
    for window in windows[1:]:
        assert window.targets[4:] == tuple(piece + 1 for piece in window.inputs[4:])


def test_the_end_of_a_sentence_longer_than_the_network_counts():
    first, second = scores(model(), [["w1 " * 3 * tiny_networks.POSITIONS + end] for end in ("w2", "w3")])
    assert first != second


def test_an_encoder_is_refused():
    with pytest.raises(UserError, match="is no causal language model"):
        model(pretrained=tiny_networks.saved("bert"))


def test_a_job_stores_no_copy_of_the_network(toy_corpus, home):
    job = toy.job("lm", toy_corpus, **tiny_networks.settings("lm"))
    assert not toy.complete(job, Resources(), (), weights=True).failure
    assert torch.load(job.folder / "weights.pt") == [{}]


def test_a_real_language_model_prefers_the_story_as_told():
    lm = model(pretrained="distilbert/distilgpt2")
    story = ["Once upon a time, there was a king.", "The king had a daughter.", "She didn't want to marry."]
    tokenized = ["once upon a time , there was a king .", "the king had a daughter .", "she did n't want to marry ."]
    same, told, *shuffled = scores(lm, [tokenized, *map(list, permutations(story))])
    assert same == told > max(shuffled)
    assert orders(lm, [story[::-1]]) == [story]
