"""The entries of an experiment's file: a corpus, a system and the ablation. Each is checked as it is read."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from cohlab.models.errors import UserError, unknown
from cohlab.models.loading import plugins
from cohlab.models.loading.registry import model_type
from cohlab.platform.config.experiment_settings import ExperimentSettings, Protocol
from cohlab.platform.config.grammar import Choice, Sweep
from cohlab.platform.config.model_yaml import ModelYaml, entry, space_entries
from cohlab.platform.config.requests import ALIASES, SHORT_NAMES, Keys, parse_value
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.config.yaml_files import YamlFile
from cohlab.platform.corpus.reading.inputs.names import PUBLISHED
from cohlab.platform.corpus.settings import DataConfig, SplitConfig
from cohlab.platform.evaluation.metrics import METRICS
from cohlab.platform.evaluation.predictions import Predictions
from cohlab.platform.reports.labels import check_label
from cohlab.platform.reports.main_table import LENGTH_ALONE
from cohlab.platform.search.space import Space
from cohlab.platform.store.storage import IN_HOME, digest

Place = tuple[str | int, ...]  # the keys that lead to a part of the file

TUNE_KEYS = Keys(SearchSettings, DataConfig, "all")
DATA_KEYS = [f"data.{name}" for name in DataConfig.options()]
DOCUMENT_KEYS = ["data.source", *(f"data.{name}" for name in SplitConfig.options())]  # they decide what test holds
CORPUS_KEYS = [*DATA_KEYS, "folds", "fingerprint", "models_of"]
TRAINING_KEYS = ["model", "preset", "init", "space", "pruner", "grace", "folds", "cost", "max_cost", "precision"]
TABLE_KEYS = ["predictions", "published", "deterministic", "fingerprint"]
SYSTEM_KEYS = [*TRAINING_KEYS, *TABLE_KEYS, *(key for key in DATA_KEYS if key not in DOCUMENT_KEYS), "model.epochs"]
ABLATION_KEYS = ["system", "corpora", "factors", "variants", "design", "model.epochs"]
MAY_BE_PATHS = ("init", "data.vectors", "data.sentence_vectors")  # or else names


@dataclass(frozen=True)
class CorpusEntry:
    """One corpus of the table."""

    name: str
    place: Place
    keys: dict[str, Any]  # as `tune` takes them, under their long names and with absolute paths
    fingerprint: str | None  # that a locked file expects
    models_of: str | None = None  # the corpus whose models it scores, if nothing is trained on it

    @classmethod
    def read(cls, file: YamlFile, place: Place, name: str, content: Any, folder: Path) -> Self:
        """Check a corpus's entry. Its paths are relative to `folder`."""
        content = content if isinstance(content, dict) else {"data": content or name}
        keys: dict[str, Any] = {}
        for written_key, value in content.items():
            with file.locating(*place, written_key):
                key = _long_name(written_key, CORPUS_KEYS, keys, "a corpus")
                keys[key] = _located(key, single_value(written_key, value), folder)
                if key not in ("fingerprint", "models_of"):
                    TUNE_KEYS.request({key: keys[key]})
        if "data.source" not in keys:
            raise file.error(place, f"The corpus '{name}' needs `data`: a corpus name, file, folder, glob or URL.")
        fingerprint = keys.pop("fingerprint", None)
        models_of = keys.pop("models_of", None)
        if models_of and (for_training := [key for key in keys if key not in DOCUMENT_KEYS]):
            raise file.error(
                place, f"Nothing is trained on '{name}', which has models_of. Leave out {for_training[0]}."
            )
        return cls(name, place, keys, fingerprint, models_of)


@dataclass(frozen=True)
class System:
    """One row of the table: a model with its settings, or else the predictions of another tool."""

    name: str
    place: Place
    keys: dict[str, Any]  # as `tune` takes them, under their long names and with absolute paths
    prediction_files: dict[str, Path] = field(default_factory=dict)  # by corpus
    predictions: dict[str, Predictions] = field(default_factory=dict)
    published: dict[str, dict[str, float]] = field(default_factory=dict)  # by corpus and metric
    deterministic: bool = False  # every seed gives the same result, so one is trained
    fingerprint: str | None = None  # of the predictions, or of the code of a user's model

    @classmethod
    def read(
        cls, file: YamlFile, place: Place, name: str, content: Any, folder: Path, corpora: Collection[str]
    ) -> Self:
        """Check a system's entry. Its paths are relative to `folder`, and `corpora` are the names of the file's."""
        with file.locating(*place):
            check_label(name)
            if name == LENGTH_ALONE:
                raise UserError(f"'{name}' is the row that stands beside every correlation. Choose another name.")
        content = content if isinstance(content, dict) else {"model": content or name}
        keys = _training_keys(file, place, content, folder)
        with file.locating(*place, "deterministic"):
            deterministic = _true_or_false("deterministic", content.get("deterministic", "false"))
        published = _published(file, (*place, "published"), content.get("published", {}), corpora)

        prediction_files, predictions = {}, {}
        if "predictions" in content:
            if keys:
                raise file.error(place, f"'{name}' has predictions, so it is not trained, and takes no other keys.")
            with file.locating(*place, "predictions"):
                paths = _by_corpus(content["predictions"], corpora)
            for corpus, path in paths.items():
                with file.locating(*place, "predictions", corpus):
                    _check_corpus_name(corpus, corpora)
                    prediction_files[corpus] = Path(_absolute(single_value(corpus, path), folder))
                    predictions[corpus] = Predictions.read(prediction_files[corpus])
        elif not keys.keys() & {"model", "init"}:
            raise file.error(place, f"The system '{name}' needs `model`, `init` or `predictions`.")

        fingerprint = _fingerprint(keys.get("model"), predictions)
        if content.get("fingerprint", fingerprint) != fingerprint:
            raise file.error(
                (*place, "fingerprint"),
                f"The code or the predictions of '{name}' are not those that this file was locked with. "
                "Restore them, or delete this line to run it as it is now.",
            )
        return cls(name, place, keys, prediction_files, predictions, published, deterministic, fingerprint)


@dataclass(frozen=True)
class AblationEntry:
    """Which system's winner is ablated, on which corpora, and how."""

    place: Place
    system: str
    corpora: list[str]
    keys: dict[str, Any]  # as `ablate` takes them

    @classmethod
    def read(
        cls, file: YamlFile, content: Any, folder: Path, systems: Mapping[str, System], corpora: Collection[str]
    ) -> Self:
        """Check the value of `ablate`: a system's name, or a mapping that holds it under `system`."""
        place = ("ablate",)
        content = content if isinstance(content, dict) else {"system": content}
        keys: dict[str, Any] = {}
        for written_key, value in content.items():
            with file.locating(*place, written_key):
                key = _long_name(written_key, ABLATION_KEYS, keys, "the ablation")
                keys[key] = _ablation_value(key, value, folder)
        with file.locating(*place, "system"):
            if "system" not in keys:
                raise UserError("`ablate` needs `system`: the name of the system whose winner is ablated.")
            system = keys.pop("system")
            if system not in systems:
                raise unknown("system", system, systems)
            if systems[system].predictions:
                raise UserError(f"'{system}' is a file of predictions, so it has no model to ablate.")
        chosen_corpora = list(dict.fromkeys(keys.pop("corpora", corpora)))
        with file.locating(*place, "corpora"):
            for corpus in chosen_corpora:
                _check_corpus_name(corpus, corpora)
        return cls(place, system, chosen_corpora, keys)


def names_in(key: str, value: Any) -> list[str]:
    """Return the names in a list, or one name as a list."""
    names = value if isinstance(value, list) else [value]
    if not names or not all(name and isinstance(name, str) for name in names):
        raise UserError(f"{key} must be a name, or a list of names such as [A, B].")
    return names


def single_value(key: str, value: Any) -> str:
    """Return a key's value as it is written. Raise a `UserError` if it is empty, a list or a mapping."""
    if not isinstance(value, str) or not value:
        raise UserError(f"{key} needs a single value.")
    return value


def _fingerprint(model: str | None, predictions: Mapping[str, Predictions]) -> str | None:
    if predictions:
        return digest({corpus: of_corpus.fingerprint for corpus, of_corpus in predictions.items()})
    plugin = plugins.find(model) if model else None
    return digest(plugin.code) if plugin else None


def _training_keys(file: YamlFile, place: Place, content: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return those of a system's keys that `tune` takes. Each is checked by itself, so that a mistake has a line."""
    keys: dict[str, Any] = {}
    for written_key in sorted(content, key=lambda key: key != "model"):  # the other keys are checked against it
        if written_key in TABLE_KEYS:
            continue
        with file.locating(*place, written_key):
            key = _long_name(written_key, SYSTEM_KEYS, keys, "a system")
            keys[key] = _training_value(key, content[written_key], folder)
            model = keys.get("model") if "init" not in content else None  # init= has defaults of its own
            _check_training_key(key, keys[key], model)
    return keys


def _training_value(key: str, value: Any, folder: Path) -> Any:
    if key == "space" and isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False) if value else "none"
    if key.startswith("model.") and not isinstance(value, str):
        return entry(key, value)
    return _located(key, single_value(key, value), folder)


def _check_training_key(key: str, value: Any, model: str | None) -> None:
    if key not in ("model", "preset", "space") and not key.startswith("model."):
        TUNE_KEYS.request({key: value, "cost": "parameters"} if key == "max_cost" else {key: value})
    elif model is not None:
        defaults = model_type(model).config_type()
        if key == "preset":
            ModelYaml.of_model(model).preset(value)
        elif key == "space":
            Space.build(defaults, METRICS[0], space_entries(model, value), {})
        elif key != "model":
            _check_field(model, key, parse_value(key, value, None))


def _check_field(model: str, key: str, value: Any) -> None:
    defaults = model_type(model).config_type()
    options = defaults.options()
    name = key.removeprefix("model.")
    if name not in options:
        if name != "epochs":  # which a model without epochs ignores, as in `train`
            raise unknown("key", key, (f"model.{known}" for known in options))
    elif isinstance(value, Sweep):
        Space.build(defaults, METRICS[0], {}, {name: value})
    else:
        options[name].check(key, value)


def _ablation_value(key: str, value: Any, folder: Path) -> Any:
    if key == "corpora":
        return names_in(key, value)
    if key == "factors":
        return ",".join(names_in(key, value))
    if key == "variants":
        is_written_out = isinstance(value, dict)
        return json.dumps(value, ensure_ascii=False) if is_written_out else _absolute(single_value(key, value), folder)
    if key.startswith("model."):  # a single value is a level too: the baseline is always the winner
        levels = entry(key, value)
        return levels if isinstance(levels, Sweep) else Choice((levels,))
    return single_value(key, value)


def _long_name(written_key: str, allowed: Collection[str], given: Collection[str], of_what: str) -> str:
    """Return a key's long name. Raise a `UserError` unless it is `allowed` here, and is not yet `given`."""
    key = ALIASES.get(written_key, written_key)
    if key in given:
        raise UserError(f"{written_key} is given twice.")
    takes_fields = "model.epochs" in allowed
    if key in allowed or (takes_fields and key.startswith("model.")):
        return key
    if key in Protocol.options() or key in ("metric", "metrics"):
        top_key = "metrics" if key == "metric" else key
        raise UserError(f"{written_key} is the same for the whole table. Give `{top_key}` at the top of the file.")
    if key in ExperimentSettings.options():
        raise UserError(f"{written_key} is a key of the command. Give it there, as {key}=VALUE.")
    if key in DOCUMENT_KEYS:
        raise UserError(f"{written_key} decides which documents are scored, so it belongs to an entry of `corpora`.")
    raise unknown(f"key of {of_what}", written_key, (SHORT_NAMES.get(name, name) for name in allowed))


def _true_or_false(key: str, value: Any) -> bool:
    if single_value(key, value).lower() not in ("true", "false"):
        raise UserError(f"{key} must be true or false; got {value!r}.")
    return value.lower() == "true"


def _located(key: str, text: str, folder: Path) -> str:
    """Return a key's value, as an absolute path if it names a file or folder."""
    if "://" in text or text.startswith(IN_HOME):
        return text
    path = _absolute(text, folder)
    if key in ("data.source", "data.train"):
        lies_here = text in PUBLISHED and "COHLAB_DATA" not in os.environ and os.path.exists(path)
        is_path = text not in ("lee", *PUBLISHED) or lies_here
    elif key == "model":
        is_path = plugins.is_file(text)
    elif key == "space":
        is_path = text.lower() != "none" and not text.startswith("{")
    elif key.startswith("model."):  # a plain word is a value, even if a folder has that name
        is_path = ("/" in text or "." in text) and os.path.exists(path)
    else:
        is_path = key in MAY_BE_PATHS and os.path.exists(path)
    if not is_path:
        return text
    return json.dumps(path, ensure_ascii=False) if key.startswith("model.") else path  # quoted for Hydra's grammar


def _absolute(path: str, folder: Path) -> str:
    return os.path.abspath(folder / os.path.expanduser(path))


def _check_corpus_name(name: str, corpora: Collection[str]) -> None:
    if name not in corpora:
        raise unknown("corpus", name, corpora)


def _by_corpus(paths: Any, corpora: Collection[str]) -> dict[str, Any]:
    if isinstance(paths, str) and len(corpora) == 1:
        return dict.fromkeys(corpora, paths)
    if not isinstance(paths, dict) or not paths:
        raise UserError("predictions must map each corpus's name to its file, as {NIPS: berson.jsonl}.")
    return paths


def _published(file: YamlFile, place: Place, content: Any, corpora: Collection[str]) -> dict[str, dict[str, float]]:
    if not isinstance(content, dict) or not all(isinstance(scores, dict) for scores in content.values()):
        raise file.error(place, "published must map each corpus's name to its scores, as {NIPS: {tau: 0.85}}.")
    published: dict[str, dict[str, float]] = {corpus: {} for corpus in content}
    for corpus, scores in content.items():
        for metric, text in scores.items():
            with file.locating(*place, corpus, metric):
                _check_corpus_name(corpus, corpora)
                if metric not in METRICS:
                    raise unknown("metric", metric, METRICS)
                score = entry(metric, text)
                if type(score) not in (int, float) or not -1 <= score <= 1:
                    raise UserError(f"A published {metric} is a number from -1 to 1; got {text!r}.")
                published[corpus][metric] = float(score)
    return published
