"""The predictor of a model that needs no training, built from its name and fields alone."""

from collections.abc import Mapping
from typing import Any, NoReturn
from zlib import crc32

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from cohlab.models.base import Lexicon
from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading.registry import model_type, short_name
from cohlab.models.parts import hub
from cohlab.models.parts.devices import seeded
from cohlab.platform.corpus.featurizer import TEXT_RULES, UNKNOWN_ROW, Featurizer, fold_case
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.text.parser import parser_name
from cohlab.platform.trained.predictor import Predictor

WORD_NUMBERS = 1 << 22  # so two different words share a number once in four million times


def untrained_config(name: str, fields: Mapping[str, Any]) -> Config:
    """Return the model's configuration with these `fields`. Refuse a model that cannot be used without a corpus."""
    model_class = model_type(name)
    if model_class.fitting != "none":
        raise _needs_a_run(name, "needs training")
    config = model_class.config_type.from_values(fields, "model.")
    if model_class.builds_on(config):
        raise _needs_a_run(name, "builds on a trained model")
    if "vectors" in model_class.reads(config):
        raise _needs_a_run(name, "reads sentence vectors, which come from a corpus")
    return config


def featurizer_settings(name: str, config: Config) -> dict[str, Any]:
    """Return the settings that a corpus prepared for this model would have by default, with no leak to remove."""
    defaults = DataConfig()
    return {
        "max_tokens": defaults.max_tokens,
        "lowercase": defaults.lowercase,
        "sentence_vectors": None,
        "parser": parser_name() if "parses" in model_type(name, config).reads(config) else None,
        "text_rules": TEXT_RULES,
    }


class UntrainedPredictor(Predictor):
    """Orders, scores and evaluates texts with a model that has no stored weights. `config` is an `untrained_config`."""

    def __init__(self, name: str, config: Config) -> None:
        model_class = model_type(name, config)
        self.name = name
        self.featurizer = _HashingFeaturizer(featurizer_settings(name, config), [], np.zeros((0, 0), np.float32))
        revisions = {download: hub.pinned(download) for download in model_class.downloads(config)}
        self.lexicon = _LexiconWithoutWords(name, revisions)
        with seeded(0, torch.device("cpu")):  # as `train` does, in case the model draws numbers when it is built
            self.model = model_class(config, self.lexicon).eval()


class _HashingFeaturizer(Featurizer):
    """Numbers each word by a hash, as there is no vocabulary. A model can still tell which words are the same."""

    def _rows(self, words: pa.Array) -> NDArray[np.int32]:
        spellings = fold_case(words, self.settings["lowercase"]).to_pylist()
        return np.array([UNKNOWN_ROW + 1 + crc32(word.encode()) % WORD_NUMBERS for word in spellings], np.int32)


class _LexiconWithoutWords(Lexicon):
    """Refuses a model that asks for a corpus's words or their vectors, rather than let it score without them."""

    _model: str

    def __init__(self, model: str, revisions: Mapping[str, str]) -> None:
        vars(self).update(_model=model, revisions=revisions)  # a lexicon is frozen

    @property
    def vocabulary(self) -> NoReturn:
        raise _needs_a_run(self._model, "uses the vocabulary of a corpus")

    @property
    def embeddings(self) -> NoReturn:
        raise _needs_a_run(self._model, "uses word vectors, which come from a corpus")


def _needs_a_run(name: str, reason: str) -> UserError:
    model = short_name(name)
    return UserError(f"{model} {reason}, so run= is needed: the id that `cohlab train model={model}` prints.")
