import json
import subprocess
import sys
from importlib.metadata import PackageNotFoundError
from importlib.util import find_spec
from itertools import permutations

import pytest
import toy

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_type
from cohlab.platform.config.training_settings import TrainSettings
from cohlab.platform.corpus.featurizer import Featurizer
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import SPLITS, Record
from cohlab.platform.corpus.stages import parses as parse_stage
from cohlab.platform.corpus.text import parser
from cohlab.platform.evaluation.batches import for_prediction
from cohlab.platform.runtime.runtime import make_job
from cohlab.platform.runtime.training_data import TrainingData

needs_parser = pytest.mark.skipif(not find_spec(parser.MODEL), reason="needs spaCy's English model")
PARSING = ["recursive", "entity_grid", "hmm", "hmm_content", "graph"]
# Joined in one order or another, these would be read as parts of one sentence.
FRAGMENTS = ["The pilots saw", "her duck", "planes fly over the farmer", "She landed it."]


def corpus_of(name, corpus):
    return make_job(name, model_type(name).config_type(), TrainingData(corpus, {}), TrainSettings()).corpus


def parses(*texts):
    return toy.documents(texts, parsed=True).column("parses").to_pylist()


@needs_parser
def test_the_stage_gives_what_new_text_gets_and_runs_once(toy_corpus, local_ray, home, monkeypatch):
    monkeypatch.setattr(parse_stage, "_SENTENCES_PER_TASK", 100)
    base = Corpus(toy_corpus)
    parsed = corpus_of("graph", base)
    assert parsed.fingerprint != base.fingerprint
    assert "parses" not in base.split("dev").table.column_names
    featurizer = Featurizer(parsed.featurizer, parsed.vocabulary, parsed.embeddings)
    for split in SPLITS:
        stored = parsed.split(split)
        fresh = featurizer.documents(Record("", each, "") for each in stored.column("sentences").to_pylist())
        assert stored.column("parses") == fresh.column("parses")
        assert (stored.vectors == base.split(split).vectors).all()
    monkeypatch.delattr(parse_stage, "add_parses")
    assert corpus_of("hmm", base) == corpus_of("hmm", parsed) == parsed


@needs_parser
def test_a_parse():
    ((words,),) = parses(["First  pilots\nlanded."])
    assert [tuple(each.values()) for each in words] == [
        (toy.VOCABULARY.index("first"), "first", "first", "JJ", "amod", 1),
        (1, "pilots", "pilot", "NNS", "nsubj", 2),
        (1, "landed", "land", "VBD", "ROOT", 2),
        (toy.VOCABULARY.index("."), ".", ".", ".", "punct", 2),
    ]


@needs_parser
def test_any_text_is_one_tree_of_bounded_size():
    (sentences,) = parses(["", " \n", "It rained. We left. They stayed.", "of the " * 100_000])
    assert [len(each) for each in sentences] == [1, 1, 9, parser.MAX_WORDS]
    assert all(sum(word["heads"] == at for at, word in enumerate(each)) == 1 for each in sentences)
    assert parses() == []
    assert parses([]) == [[]]


@needs_parser
def test_a_sentence_is_parsed_as_if_it_stood_alone():
    assert parses(FRAGMENTS) == [[parses([each])[0][0] for each in FRAGMENTS]]


@needs_parser
def test_a_model_gets_the_same_parses_in_whatever_order_the_text_came():
    seen = set()
    for text in permutations(FRAGMENTS):
        batch, given = for_prediction(toy.documents([list(text)], parsed=True), frozenset({"parses"}))
        seen.add(json.dumps({name: each.tolist() for name, each in vars(batch.parses).items()}))
        words = [" ".join(batch.parses.words[span]) for span in batch.parses.spans()]
        assert [words[at] for at in given[0]] == [each.lower().replace(".", " .") for each in text]
    assert len(seen) == 1


@pytest.mark.parametrize("missing", ["spacy", parser.MODEL])
def test_without_the_parser_its_models_say_how_to_install_it(missing, toy_corpus, monkeypatch):
    def version(name):
        if name == missing:
            raise PackageNotFoundError(name)
        return "1"

    monkeypatch.setattr(parser, "version", version)
    for name in PARSING:
        with pytest.raises(UserError, match=rf"{missing} is not installed.*pip install '\.\[parse\]' && python -m"):
            corpus_of(name, Corpus(toy_corpus))
    assert corpus_of("recurrent", Corpus(toy_corpus)).path == toy_corpus


WITHOUT_SPACY = """
import sys
from pathlib import Path

sys.modules["spacy"] = None  # so that importing it fails
from cohlab.models.loading.registry import model_names, model_type
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.testing import toy
from cohlab.platform.execution.worker import run_job
from cohlab.platform.trained.predictor import Predictor, save_predictor
from cohlab.platform.execution.resources import Resources

kinds = {name: model_type(name) for name in model_names()}
corpus = Corpus(Path(sys.argv[1]))
job = toy.job("recurrent", corpus.path, epochs=1)
list(run_job(job, Resources()))
save_predictor(job, Path(sys.argv[2]))
print(sorted(Predictor(Path(sys.argv[2])).order([["First w1.", "Second w2."]])[0].order))
"""


def test_the_other_models_never_import_it(toy_corpus, home, tmp_path):
    line = [sys.executable, "-c", WITHOUT_SPACY, toy_corpus, tmp_path / "saved"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.stdout == "[0, 1]\n", done.stderr
