"""What `contrastive` does beyond the contract: long texts, ratings, hard negatives and neighbouring pairs."""

from itertools import chain, pairwise

import pytest
import tiny_networks
import torch
import toy
from scoring import example, scores

from cohlab.models.parts import sentence_reader
from cohlab.models.parts.cohesion import echoes
from cohlab.models.parts.word_pieces import to_pieces

CPU = torch.device("cpu")


def model(**changes):
    return toy.model("contrastive", **tiny_networks.settings("contrastive") | changes)


def test_case_and_spacing_leave_the_score_as_it_is():
    written = ["First (w1), don't w2.", 'Second "w3"!']
    tokenized = ["first -lrb- w1 -rrb- , do n't w2 .", "second `` w3 '' !"]
    first, second = scores(model(), [written, tokenized])
    assert first == second


@pytest.mark.parametrize("kind", ["bert", "roberta"])
@pytest.mark.parametrize("text", [["w1 w2 w3."] * 40, ["w1 " * 150 + "w1."]], ids=["sentences", "one sentence"])
@pytest.mark.parametrize("reading", ["alone", "pairs", "together"])
def test_every_part_of_a_long_text_counts(kind, text, reading):
    whole = "|".join(text)
    places = [0, whole.index("w1", len(whole) // 2), whole.rindex("w1")]
    changed = [f"{whole[:place]}w9{whole[place + 2 :]}".split("|") for place in places]
    original, *others = scores(
        model(pretrained=tiny_networks.saved(kind), echoes=False, reading=reading), [text, *changed]
    )
    assert all(abs(other - original) > 1e-6 for other in others)


def test_windows_hold_every_transition_once():
    reader = model(window=12).reader
    text = [tuple(range(100 * row, 100 * row + length)) for row, length in enumerate([3, 5, 23, 1, 1, 4, 6])]
    spans = list(chain(*map(reader.spans, text)))
    windows = list(reader.windows(spans))
    assert list(chain(*spans)) == list(chain(*text))
    assert [pair for window in windows for pair in pairwise(window.spans)] == list(pairwise(spans))
    assert max(sum(len(span) for span in window.spans) for window in windows) <= 10


def test_a_pair_is_read_as_the_encoders_own_tokenizer_writes_it():
    scorer, text = model(reading="pairs"), ["first w1 w2", "second w3", "third"]
    tokenizer, network = scorer.reader.tokenizer, scorer.reader.network
    written = [
        tokenizer(*pair, return_tensors="pt", return_token_type_ids=True) for pair in (text[:1], *pairwise(text))
    ]
    expected = torch.cat([network(**inputs).pooler_output for inputs in written])
    torch.testing.assert_close(scorer.reader([to_pieces(tokenizer, text)], CPU), expected)


def test_echoes_are_the_shares_of_runs_that_come_from_earlier_sentences():
    assert list(echoes([(1, 2, 3, 1), (9, 1, 2, 3, 2)])) == [[0, 0, 0, 0], [4 / 5, 2 / 4, 0, 0]]
    *_, far_repeat = echoes([(1, 2, 3, 4), (5,), (6,), (7,), (1, 2, 3, 4)])
    assert far_repeat == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("share", "lowest"), [(0.0, "embeddings.position"), (0.5, "encoder.layer.1."), (1.0, "from_vectors")]
)
def test_the_lower_layers_can_be_frozen(share, lowest):
    weights = model(frozen_share=share).named_parameters()
    assert lowest in next(name for name, weight in weights if weight.requires_grad)


def test_ratings_train_every_weight_and_recomputing_changes_no_gradient(monkeypatch):
    def gradients():
        scorer = model()
        batch, given = example([toy.texts(1, sizes=(8, 9))[0] * 4, ["First w1."], ["W2.", "W3."]])
        scorer.preference_loss(batch, given, torch.tensor([[0, 1], [2, 0]])).total.backward()
        return [weight.grad for weight in scorer.parameters() if weight.requires_grad]

    kept = gradients()
    assert all(gradient is not None for gradient in kept)
    monkeypatch.setattr(sentence_reader, "KEPT_PIECES", 0)
    torch.testing.assert_close(gradients(), kept)


def test_a_hard_negative_is_the_candidate_that_scores_highest():
    scorer, texts = model(negatives=1, hard_negatives=5), toy.texts(4, sizes=(5, 8))
    chosen = scorer.damaged_copies(scorer.passages(*example(texts)), CPU)
    for (copy,), passage in zip(chosen, scorer.passages(*example(texts)), strict=True):
        score, *of_candidates = scores(scorer, [each.sentences for each in (copy, *passage.damaged(5))])
        assert score == pytest.approx(max(of_candidates), abs=1e-5)


def test_neighbouring_pairs_are_mixed_in():
    text = ["First w1.", "Second w1 w2.", "Third w3."]
    whole, mixed, by_pairs = (scores(model(neighbour_weight=share), [text, text[:2]]) for share in (0.0, 0.25, 1.0))
    assert whole[0] != by_pairs[0]
    assert mixed == pytest.approx([0.75 * one + 0.25 * other for one, other in zip(whole, by_pairs, strict=True)])


def test_a_batch_that_cannot_be_damaged_weighs_nothing_and_still_has_gradients():
    scorer = model()
    total, weight = scorer.loss(*example([["Same.", "Same."], ["Alone."]]))
    total.backward()
    assert (total.item(), weight.item()) == (0, 0)
    assert all(each.grad is not None for each in scorer.parameters() if each.requires_grad)
