"""The damaged copies of a passage, and the pool that similar intruders come from."""

from random import Random

import pytest

from cohlab.models.errors import UserError
from cohlab.models.parts.damage import DamageConfig, Passage
from cohlab.models.parts.similar_sentences import SimilarSentences

NO_DAMAGE = dict.fromkeys(["shuffle", "own_intruder", "similar_intruder", "random_intruder", "repetition"], False)
RIVER = ["the river rose fast.", "its banks gave way.", "farms were flooded.", "help came late.", "rain ended at last."]
NEAR_RIVER = "a river runs past two farms."
POOL = SimilarSentences([RIVER, ["cats purr.", NEAR_RIVER], ["the river rose very fast."]], size=100)


def copies(kind):
    config = DamageConfig(**NO_DAMAGE | {kind: True}, opening_share=1.0)
    return [copy for seed in range(30) for copy in Passage(RIVER, config, POOL, Random(seed)).damaged(1)]


def test_a_shuffle_differs_and_marks_the_transitions_that_it_broke():
    for sentences, fits in copies("shuffle"):
        places = [RIVER.index(sentence) for sentence in sentences]
        assert places != sorted(places) == [0, 1, 2, 3]
        assert fits == [place == before + 1 for before, place in zip([-1, *places], places, strict=False)]


@pytest.mark.parametrize(("kind", "intruder"), [("own_intruder", RIVER[4]), ("similar_intruder", NEAR_RIVER)])
def test_an_intruder_replaces_one_sentence(kind, intruder):
    for sentences, fits in copies(kind):
        place = fits.index(False)
        assert sentences == [*RIVER[:place], intruder, *RIVER[place + 1 : 4]]


def test_a_random_intruder_comes_from_another_document():
    intruders = {sentences[fits.index(False)] for sentences, fits in copies("random_intruder")}
    assert intruders == set(POOL.sentences) - set(RIVER)


def test_a_repetition_ends_as_an_earlier_sentence_does():
    for sentences, fits in copies("repetition"):
        place = fits.index(False)
        assert sentences[place].split()[-2:] in [sentence.split()[-2:] for sentence in sentences[:place]]


def test_the_pool_is_bounded_and_puts_the_most_similar_first():
    pool = SimilarSentences([["the dog slept."], ["the comet passed."], ["the cat slept."], ["a comet fell."]], size=3)
    assert len(pool.sentences) == 3
    assert pool.like(["we saw the comet."], [], 1) == ["the comet passed."]


def test_some_damage_is_needed():
    with pytest.raises(UserError, match="Turn on one of"):
        DamageConfig(**NO_DAMAGE)
