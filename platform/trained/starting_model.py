"""`init=RUN`: the model that a command fine-tunes, and the fields that may still change."""

from collections.abc import Container
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import torch

from cohlab.models.base import GradientConfig
from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading import plugins
from cohlab.models.loading.registry import checked_name, model_names, short_name
from cohlab.models.parts import hub
from cohlab.models.parts.ensemble import members_of
from cohlab.platform.config.grammar import Interval, format_value
from cohlab.platform.corpus.adapted import Origin, adapted
from cohlab.platform.corpus.document_hashes import Hashes
from cohlab.platform.corpus.prepared import Corpus
from cohlab.platform.search.space import Dimension, Space
from cohlab.platform.trained.exported import ExportedRun, open_run, trusted_file
from cohlab.platform.trained.origins import trained_on
from cohlab.platform.trained.using import training_warnings
from cohlab.platform.training.fine_tuning import RATE_SHARE, fine_tuning_defaults
from cohlab.platform.training.predictor import Predictor
from cohlab.platform.training.stored_code import STORED


class StartingModel:
    def __init__(self, named: str, model: str | None = None) -> None:
        """`model` is what the user has typed, such as the file that a model of their own is in today."""
        self.named, self.run = named, open_run(named)
        self.saved = self._opened(model)
        self.run_id, self.name = self.run.id, self.saved.name
        self.members = members_of(self.saved.model.cpu())
        first, name = self.members[0], short_name(self.saved.name)
        if first.fitting != "gradient":
            raise UserError(f"init={named} is a {name}, which takes no gradient steps, so it cannot be fine-tuned.")
        if first.base:
            raise UserError(f"init={named} builds on another model, so it cannot be fine-tuned. Name that one.")
        self.kind, self.shapes = type(first), _shapes(first)
        pins = self.saved.lexicon.revisions
        pinned = replace(
            first.config, **{name: pins[value] for name, value in vars(first.config).items() if value in pins}
        )
        self.config: Config = fine_tuning_defaults(pinned, was_fine_tuned=bool(self.run.config().get("lineage")))
        self._fitting = {self.config: True}

    def _opened(self, typed: str | None) -> Predictor:
        """A user's model is trained by a file, as in any training: the typed one, an export's own, or the run's."""
        logged, trusted = self.run.config()["model"], typed == STORED
        typed, stored = (None, STORED) if trusted else (typed, None)
        if typed and ("," in typed or short_name(checked_name(typed)) != short_name(logged)):
            raise UserError(f"init={self.named} is a {short_name(logged)}, not {typed}.")
        if logged in model_names():
            return self.run.predictor(model_file=stored)
        if not typed and isinstance(self.run, ExportedRun) and plugins.is_file(logged):
            typed = trusted_file(self.run.folder / logged, trusted)
        return self.run.predictor(model_file=typed or self.run.predictor(model_file=stored).name)

    @property
    def data(self) -> dict[str, Any]:
        """The `data.*` values that the model was made for."""
        settings = self.saved.featurizer.settings
        own = {name: settings[name] for name in ("lowercase", "sentence_vectors", "max_tokens")}
        return own | {"dimensions": self.saved.lexicon.embeddings.shape[1]}

    def fits(self, changes: dict[str, Any]) -> bool:
        """Whether the weights keep their shapes, and any pretrained encoder is the same."""
        free = GradientConfig.options()
        changes = {name: value for name, value in changes.items() if name not in free}
        try:
            config = replace(self.config, **changes)
        except UserError:  # values that suit only another shape
            return False
        if config not in self._fitting:
            now, was = (list(map(hub.unpinned, self.kind.downloads(own))) for own in (config, self.config))
            same = now == was and not self.kind.builds_on(config)
            self._fitting[config] = same and _shapes(self.kind(config, self.saved.lexicon)) == self.shapes
        return self._fitting[config]

    def check(self, values: dict[str, Any]) -> None:
        changes = {name: value for name, value in values.items() if value != getattr(self.config, name)}
        if not self.fits(changes):
            name = next((name for name, value in changes.items() if not self.fits({name: value})), next(iter(changes)))
            raise self.shape_error(f"model.{name}", changes[name], getattr(self.config, name))

    def shape_error(self, key: str, value: Any, was: Any) -> UserError:
        return UserError(
            f"{key}={format_value(value)} changes the shape of the model that init= starts from, which has "
            f"{key}={format_value(was)}. Leave it out, or train without init=."
        )

    def narrowed(self, space: Space, insisted: Container[str] = ()) -> Space:
        """Adapt a model's own search space to fine-tuning: no field that changes a shape, and lower learning rates.

        The fields that the user has `insisted` on stay as they are, or are refused if they change a shape.
        """
        kept: dict[str, Dimension] = {}
        for name, dimension in space.dimensions.items():
            misfits = [each for each in dimension.points() if not self.fits({name: each})]
            if misfits and name in insisted:
                raise self.shape_error(f"model.{name}", misfits[0], getattr(self.config, name))
            if name == "learning_rate" and name not in insisted and isinstance(rates := dimension.sweep, Interval):
                lower = replace(rates, low=rates.low * RATE_SHARE, high=rates.high * RATE_SHARE)
                dimension = replace(dimension, sweep=lower)
            if not misfits:
                kept[name] = dimension
        return replace(space, dimensions=kept)

    def reading(self, given: dict[str, Any]) -> dict[str, Any]:
        """The `data.*` values, with the model's as defaults."""
        fixed = {name: was for name, was in self.data.items() if name != "max_tokens"}
        for name, was in fixed.items():
            if (value := given.get(name, was)) not in (was, hub.unpinned(str(was))):
                raise self.shape_error(f"data.{name}", value, was)
        return self.data | given | fixed

    def adapt(self, corpus: Corpus) -> Corpus:
        states, lexicon, logged = [each.state_dict() for each in self.members], self.saved.lexicon, self.run.config()
        found = blake2b(lexicon.embeddings.tobytes(), digest_size=16)
        for each in (tensor for state in states for tensor in state.values()):
            found.update(each.flatten().view(torch.uint8).numpy())
        lineage = {
            "init": str(self.run.folder) if isinstance(self.run, ExportedRun) else self.run.id,
            "run": self.run.id,
            "data": self.run.data_settings()["source"],
            "adapts": corpus.fingerprint,
            "weights": found.hexdigest(),
            "before": logged.get("lineage"),
        }
        encoder = self.saved.featurizer.settings["sentence_vectors"]
        inherited = training_warnings(self.run, self.saved)
        warnings = [f"In the run of init=: {each}" for each in inherited if each not in corpus.warnings]
        origin = Origin(
            lineage,
            list(lexicon.vocabulary),
            lexicon.embeddings,
            encoder,
            warnings,
            self._trained_on,
            lambda path: torch.save(states, path),
            self.saved.featurizer.removal,
        )
        return adapted(corpus, origin)

    def _trained_on(self) -> Hashes:
        if (found := trained_on(self.run)) is None:
            raise UserError(
                f"The corpus of init={self.named} is gone, so what it was trained on cannot be kept out of test. "
                "Name a folder that was exported while it was there, or train that model again."
            )
        return found


def _shapes(model: torch.nn.Module) -> dict[str, torch.Size]:
    return {name: each.shape for name, each in model.state_dict().items()}
