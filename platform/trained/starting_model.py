"""`init=RUN`: the model that a command fine-tunes, and the fields that may still change."""

from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np
import torch

from cohlab.models.base import GradientConfig
from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.models.loading.registry import checked_name, model_names, short_name
from cohlab.models.parts import hub
from cohlab.models.parts.ensemble import members_of
from cohlab.platform.config.grammar import format_value
from cohlab.platform.corpus.adaptation import Origin, adapt_corpus
from cohlab.platform.corpus.pieces import Hashes
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.trained.predictor import Predictor
from cohlab.platform.trained.stored_code import STORED, trusted_file
from cohlab.platform.trained.trained_model import TrainedModel
from cohlab.platform.training.fine_tuning import fine_tuning_defaults


class StartingModel:
    """A trained model whose weights a command starts from.

    `typed_model` is the value of `model=`, if it was typed: the file that a user's model is in today, or "stored".
    """

    def __init__(self, named: str, typed_model: str | None = None) -> None:
        self._named = named
        self._trained = TrainedModel(named)
        self._predictor = self._load_predictor(typed_model)
        self._members = members_of(self._predictor.model)  # several, if it is an ensemble
        self.run_id = self._trained.run_id
        self.name = self._predictor.name  # the value of model= that trains it

        network = self._members[0]
        if network.fitting != "gradient":
            raise UserError(
                f"init={named} is a {short_name(self.name)}, which takes no gradient steps, so it cannot be fine-tuned."
            )
        if network.base:
            raise UserError(f"init={named} builds on another model, so it cannot be fine-tuned. Name that one.")

        revisions = self._predictor.lexicon.revisions
        pinned_fields = {name: revisions[value] for name, value in vars(network.config).items() if value in revisions}
        pinned_config = replace(network.config, **pinned_fields)
        self.config: Config = fine_tuning_defaults(pinned_config, was_fine_tuned=bool(self._trained.lineage))
        self._config_fits: dict[Config, bool] = {self.config: True}

    def _load_predictor(self, typed_model: str | None) -> Predictor:
        """A user's model is trained by a file, as in any training: the typed one, an export's own, or the run's."""
        trained = self._trained
        logged_name = trained.job_record["model"]
        is_trusted = typed_model == STORED
        stored_code = STORED if is_trusted else None
        typed_name = None if is_trusted else typed_model
        if typed_name and ("," in typed_name or short_name(checked_name(typed_name)) != short_name(logged_name)):
            raise UserError(f"init={self._named} is a {short_name(logged_name)}, not {typed_name}.")

        if logged_name in model_names():
            return trained.load_predictor(stored_code)
        if typed_name:
            return trained.load_predictor(typed_name)
        if trained.folder and plugins.is_file(logged_name):
            return trained.load_predictor(trusted_file(trained.folder / logged_name, is_trusted))
        file_of_run = trained.load_predictor(stored_code).name  # which also checks that its code may run
        return trained.load_predictor(file_of_run)

    # The fields and data settings that suit its weights

    def fits(self, changes: dict[str, Any]) -> bool:
        """Return whether these `model.*` values keep the shapes of the weights, and any pretrained encoder."""
        training_fields = GradientConfig.options()
        changes = {name: value for name, value in changes.items() if name not in training_fields}
        try:
            config = replace(self.config, **changes)
        except UserError:  # values that suit only another shape
            return False
        if config not in self._config_fits:
            self._config_fits[config] = self._builds_same_network(config)
        return self._config_fits[config]

    def _builds_same_network(self, config: Config) -> bool:
        network = self._members[0]
        model_class = type(network)
        encoders = [hub.unpinned(name) for name in model_class.downloads(config)]
        trained_encoders = [hub.unpinned(name) for name in model_class.downloads(self.config)]
        if encoders != trained_encoders or model_class.builds_on(config):
            return False
        return _shapes(model_class(config, self._predictor.lexicon)) == _shapes(network)

    def check(self, values: dict[str, Any]) -> None:
        """Raise a `UserError` that names the field, if these `model.*` values do not fit."""
        changes = {name: value for name, value in values.items() if value != getattr(self.config, name)}
        if self.fits(changes):
            return
        misfits = [name for name, value in changes.items() if not self.fits({name: value})]
        name = misfits[0] if misfits else next(iter(changes))  # they may misfit only together
        raise self.shape_error(f"model.{name}", changes[name], getattr(self.config, name))

    @property
    def data(self) -> dict[str, Any]:
        """The `data.*` values that the model was made for."""
        featurizer = self._predictor.featurizer.settings
        values = {name: featurizer[name] for name in ("lowercase", "sentence_vectors", "max_tokens")}
        return values | {"dimensions": self._predictor.lexicon.embeddings.shape[1]}

    def reading(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the `given` `data.*` values, with the model's as defaults. Only `max_tokens` may differ from those."""
        fixed = {name: value for name, value in self.data.items() if name != "max_tokens"}
        for name, trained_with in fixed.items():
            value = given.get(name, trained_with)
            if value not in (trained_with, hub.unpinned(str(trained_with))):
                raise self.shape_error(f"data.{name}", value, trained_with)
        return self.data | given | fixed

    def shape_error(self, key: str, value: Any, trained_with: Any) -> UserError:
        """Return the error for a key whose value does not fit the weights."""
        return UserError(
            f"{key}={format_value(value)} changes the shape of the model that init= starts from, which has "
            f"{key}={format_value(trained_with)}. Leave it out, or train without init=."
        )

    # The corpus that it is fine-tuned on

    def adapt(self, corpus: Corpus) -> Corpus:
        """Return `corpus` in the model's vocabulary, with its weights, and with nothing that it has seen in test."""
        trained = self._trained
        lexicon = self._predictor.lexicon
        states = [member.state_dict() for member in self._members]
        lineage = {
            "init": trained.location,
            "run": trained.run_id,
            "data": trained.data_settings["source"],
            "adapts": corpus.fingerprint,
            "weights": self._hash_of_weights(),
            "before": trained.lineage,
        }
        warnings = [
            f"In the run of init=: {warning}" for warning in trained.corpus_warnings() if warning not in corpus.warnings
        ]
        chosen_on = trained.chosen_on()
        if chosen_on is None:
            warnings.append("The model of init= does not know its dev documents, so they cannot be kept out of test.")
        origin = Origin(
            lineage=lineage,
            vocabulary=list(lexicon.vocabulary),
            embeddings=lexicon.embeddings,
            sentence_vectors=self._predictor.featurizer.settings["sentence_vectors"],
            warnings=warnings,
            trained_on=self._trained_on,
            chosen_on=lambda: np.zeros(0, np.uint64) if chosen_on is None else chosen_on,
            save_weights=lambda path: torch.save(states, path),
            removal=trained.removal,
        )
        return adapt_corpus(corpus, origin)

    def _hash_of_weights(self) -> str:
        weights_hash = blake2b(self._predictor.lexicon.embeddings.tobytes(), digest_size=16)
        for member in self._members:
            for tensor in member.state_dict().values():
                weights_hash.update(tensor.flatten().view(torch.uint8).numpy())
        return weights_hash.hexdigest()

    def _trained_on(self) -> Hashes:
        hashes = self._trained.trained_on()
        if hashes is None:
            raise UserError(
                f"The corpus of init={self._named} is gone, so what it was trained on cannot be kept out of test. "
                "Name a folder that was exported while it was there, or train that model again."
            )
        return hashes


def _shapes(network: torch.nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in network.state_dict().items()}
