"""The parser-based baselines against examples worked by hand, and against brute force."""

from itertools import pairwise, permutations, product

import numpy as np
import pytest
import torch
import toy

from cohlab.models.batch import Batch
from cohlab.models.entity_grid import Grid
from cohlab.models.parts.markov import CONTEXT_SHIFT, Chain, MarkovConfig, Trellis, bigram_events, viterbi
from cohlab.models.parts.parses import ABSENT, OBJECT, OTHER, SUBJECT, Parses, grids, productions
from cohlab.models.recursive import binarised
from cohlab.platform.evaluation.batches import for_training

# word/lemma/tag/relation/head
TEXT = [
    "pilots/pilot/NNS/nsubj/1 flew/fly/VBD/ROOT/1 cargo/cargo/NN/compound/3 planes/plane/NNS/dobj/1",
    "planes/plane/NNS/nsubjpass/2 were/be/VBD/auxpass/2 hit/hit/VBN/ROOT/2 by/by/IN/agent/2 hail/hail/NN/pobj/3",
    "hail/hail/NN/nsubj/1 fell/fall/VBD/ROOT/1 on/on/IN/prep/1 pilot/pilot/NN/pobj/2",
]


def batch_of(sentences):
    words, lemmas, tags, relations, heads = np.array([w.split("/") for s in sentences for w in s.split()], object).T
    lengths, rows = np.array([len(each.split()) for each in sentences]), np.arange(2, 2 + len(words), dtype=np.int32)
    parses = Parses(lengths, rows, words, lemmas, tags, relations, heads.astype(np.int16))
    sizes, seeds = torch.tensor([len(sentences)]), np.zeros(1, np.uint64)
    return Batch(torch.from_numpy(rows).long(), torch.from_numpy(lengths), sizes, seeds, parses=parses)


def test_a_grid_has_the_papers_roles():
    ((grid, mentions),) = grids(batch_of(TEXT).parses, [3], by_lemma=True)
    assert grid.T.tolist() == [
        [OBJECT, ABSENT, ABSENT],  # cargo has the role of its head
        [ABSENT, SUBJECT, SUBJECT],  # hail is the agent of a passive
        [SUBJECT, ABSENT, OTHER],  # pilot
        [OBJECT, OBJECT, ABSENT],  # plane is the subject of a passive
    ]
    assert mentions.tolist() == [1, 2, 2, 2]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {"0:O-": 1, "0:--": 1, "1:-S": 1, "1:SS": 1, "1:S-": 1, "1:-X": 1, "1:OO": 1, "1:O-": 1}),
        ({"salience": False}, {"0:O-": 2, "0:--": 1, "0:-S": 1, "0:SS": 1, "0:S-": 1, "0:-X": 1, "0:OO": 1}),
        ({"syntax": False}, {"0:X-": 1, "0:--": 1, "1:-X": 2, "1:XX": 2, "1:X-": 2}),
        (
            {"coreference": False},
            {"0:O-": 1, "0:--": 3, "0:S-": 1, "0:-X": 1, "1:-S": 1, "1:SS": 1, "1:OO": 1, "1:O-": 1},
        ),
    ],
)
def test_the_grids_features_are_shares_of_transitions(changes, expected):
    (grid,) = toy.model("entity_grid", transition_length=2, **changes).encode(batch_of(TEXT))
    names = [f"{salient}:{a}{b}" for salient, a, b in product("01", "-XOS", "-XOS")]
    found = {name: share for name, share in zip(names, grid.features(np.arange(3)), strict=True) if share}
    assert found == pytest.approx({name: count / sum(expected.values()) for name, count in expected.items()})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({"links": "role"}, 2 * 2 + 3 * 3 + 3 * 1 / 2), ({}, 1 + 1 + 1 / 2), ({"lemmas": False}, 1 + 1)],
)
def test_the_graphs_score_is_the_mean_out_degree(changes, expected):
    (links,) = toy.model("graph", **changes).encode(batch_of(TEXT))
    assert links.scores(np.array([[0, 1, 2], [2, 1, 0]])).tolist() == [expected / 3] * 2


@pytest.mark.parametrize(("links", "expected"), [("unweighted", 1), ("count", 3), ("role", 9 + 4 + 4)])
def test_a_link_of_several_entities(links, expected):
    assert toy.model("graph", links=links).encode(batch_of(TEXT[:1] * 2))[0].weights[0, 1] == expected


def test_productions():
    assert [sorted(each) for each in productions(batch_of([TEXT[0], "rain/rain/NN/ROOT/0"]).parses)] == [
        ["ROOT -> nsubj VBD dobj", "dobj -> compound NNS"],
        ["ROOT -> NN"],
    ]


def test_the_recursive_encoder_composes_up_the_tree():
    assert binarised((1, 1, 3, 1)).tolist() == [[2, 3, 1], [1, 4, 2], [0, 5, 3]]
    tree = toy.model("recursive", identity_start=False).cliques.encoder
    words = tree.words.weight[2:]

    def join(left, right):
        return tree.compose(torch.cat([left, right])).tanh()

    expected = [
        join(words[0], join(words[1], join(words[2], words[3]))),
        words[4],
        join(words[5], join(words[6], join(words[7], join(words[8], words[9])))),
    ]
    torch.testing.assert_close(tree(batch_of([TEXT[0], "rain/rain/NN/ROOT/0", TEXT[1]])), torch.stack(expected))
    torch.testing.assert_close(tree(batch_of(["rain/rain/NN/ROOT/0"])), words[:1])


def test_the_recurrent_encoder_is_the_last_state():
    rnn = toy.model("recurrent", identity_start=False).cliques.encoder
    batch, _ = for_training(toy.documents(toy.texts(2)), frozenset({"tokens"}), 0, 0)
    expected = [rnn.cell(rnn.words(each))[1][0] for each in batch.tokens.split(batch.lengths.tolist())]
    torch.testing.assert_close(rnn(batch), torch.stack(expected))


def random_trellis(size):
    random = np.random.default_rng(0)
    return Trellis(random.random((size, 3)), random.dirichlet(np.ones(4), 4))


def test_forward_and_viterbi_agree_with_every_path():
    trellis = random_trellis(4)
    paths = {
        path: np.prod([trellis.transitions[step] for step in pairwise([3, *path, 3])])
        * trellis.evidence[range(4), path].prod()
        for path in product(range(3), repeat=4)
    }
    assert trellis.scores(np.arange(4)[None])[0] * 5 == pytest.approx(np.log(sum(paths.values())))
    assert tuple(viterbi(np.log(trellis.evidence), np.log(trellis.transitions))) == max(paths, key=paths.get)


def test_a_chain_estimates_smoothed_bigrams_and_transitions():
    batch = Batch(torch.tensor([5, 6, 7, 8]), torch.tensor([2, 2]), torch.tensor([2]), np.zeros(1, np.uint64))
    opening, ending = bigram_events(batch)
    assert ending.tolist() == [7, (7 << CONTEXT_SHIFT) + 8]
    chain = Chain(2, 0.5, MarkovConfig(transition_smoothing=1.0), outcomes=10)
    chain.fit([[opening, ending]] * 4, seed=0)
    first = int(chain.transitions[-1].argmax())
    assert chain.transitions[[-1, first, 1 - first], [first, 1 - first, -1]].tolist() == pytest.approx([5 / 7] * 3)
    # 5 and 7 after the start, 6 after 5, and 8 after 7, which this state has never seen.
    assert chain.emissions[-4:, first].exp().tolist() == pytest.approx([4.5 / 9, 0.5 / 9, 4.5 / 9, 0.5 / 5])


def judges():
    random = np.random.default_rng(0)
    weights = {length: random.normal(size=2 * 4**length) for length in (2, 3, 4)}
    yield Grid(random.integers(4, size=(4, 9), dtype=np.int8), random.random(9) < 0.5, weights)
    yield toy.model("graph").encode(batch_of([*TEXT, TEXT[0]]))[0]
    yield random_trellis(4)


@pytest.mark.parametrize("judge", list(judges()), ids=lambda each: type(each).__name__)
def test_the_search_maximises_the_score(judge):
    orders = np.array(list(permutations(range(4))))
    totals = sum(judge.gains(orders[:, :step])[range(24), orders[:, step]] for step in range(4))
    assert np.corrcoef(totals, judge.scores(orders))[0, 1] == pytest.approx(1)
