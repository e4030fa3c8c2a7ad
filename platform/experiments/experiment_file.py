"""An experiment's file, read and checked as far as that needs no corpus. docs/experiment.md describes it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cohlab.models.errors import UserError, unknown
from cohlab.platform.config.experiment_settings import ExperimentSettings, Protocol
from cohlab.platform.config.requests import Keys
from cohlab.platform.config.yaml_files import YamlFile, read_yaml
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.evaluation.metrics import METRICS, metrics_for
from cohlab.platform.experiments.entries import AblationEntry, CorpusEntry, Place, System, names_in, single_value

DEFAULT_METRICS = ["tau", "pmr", "position_accuracy"]
# `versions` is written by locked_file.py, and `reproduce` is read by published_paper.py.
SECTIONS = ("corpora", "systems", "metrics", "ablate", "versions", "reproduce")


@dataclass(frozen=True)
class ExperimentFile:
    """What an experiment's file asks for. `yaml` gives a later mistake its line."""

    yaml: YamlFile
    name: str  # without its folder and suffix
    protocol: Protocol
    corpora: dict[str, CorpusEntry]
    systems: dict[str, System]
    metrics: list[str]  # the first is the objective
    ablation: AblationEntry | None
    locked_versions: dict[str, str]  # of the packages that a locked file was made with

    @property
    def title(self) -> str:
        """The title, or else the file's name."""
        return self.protocol.title or self.name

    @property
    def baseline(self) -> str:
        """The name of the system that the others are tested against."""
        return self.protocol.baseline or next(iter(self.systems))

    def metrics_of(self, corpus: Corpus) -> list[str]:
        """Return a corpus's columns, the objective first. Judged texts have their one metric, listed or not."""
        possible = metrics_for(corpus.judgements)
        if corpus.judgements:
            return list(possible)
        listed: list[str] = [metric for metric in self.metrics if metric in possible]
        if listed:
            return listed
        raise UserError(
            f"{corpus.name} is read as texts in their true order, so it has no {' or '.join(self.metrics)}. "
            "Give it `rating`, or add a metric such as tau to `metrics`."
        )

    @classmethod
    def read(cls, given: str) -> Self:
        """Read the value of `file=`: a path, or the content itself in braces, as Python's dicts arrive."""
        if given.startswith("{") and given.endswith("}"):
            return cls.of(read_yaml(given))
        path = Path(os.path.abspath(os.path.expanduser(given)))
        return cls._checked(YamlFile.read(given), path.stem, path.parent)

    @classmethod
    def of(cls, content: Mapping[str, Any]) -> Self:
        """Check an experiment that is given as a dict. Its paths are relative to the working folder."""
        return cls._checked(YamlFile.of(content, name="The experiment"), "experiment", Path.cwd())

    @classmethod
    def _checked(cls, file: YamlFile, name: str, folder: Path) -> Self:
        content = file.content
        if not isinstance(content, dict):
            raise file.error(
                (), "An experiment maps `corpora` and `systems` to their entries, as in docs/experiment.md."
            )
        protocol = _protocol(file)
        metrics = _metrics(file)
        corpora = {
            corpus: CorpusEntry.read(file, place, corpus, written, folder)
            for place, corpus, written in _named_entries(file, "corpora")
        }
        _check_models_of(file, corpora)
        systems = {
            system: System.read(file, place, system, written, folder, corpora)
            for place, system, written in _named_entries(file, "systems")
        }
        with file.locating("baseline"):
            if protocol.baseline is not None and protocol.baseline not in systems:
                raise unknown("system", protocol.baseline, systems)
        ablation = None
        if content.get("ablate", "null") != "null":
            ablation = AblationEntry.read(file, content["ablate"], folder, systems, corpora)
        versions = content.get("versions", {})
        if not isinstance(versions, dict):
            raise file.error(("versions",), "versions must map each package to its version.")
        return cls(file, name, protocol, corpora, systems, metrics, ablation, versions)


def _protocol(file: YamlFile) -> Protocol:
    values = {key: value for key, value in file.content.items() if key not in SECTIONS}
    for key, value in values.items():
        with file.locating(key):
            if key in ExperimentSettings.options():
                raise UserError(f"{key} is a key of the command. Give it there, as {key}=VALUE.")
            if key not in Protocol.options():
                raise unknown("key", key, [*SECTIONS, *Protocol.options()])
            Keys(Protocol).request({key: single_value(key, value)})
    return Keys(Protocol).request(values).settings


def _check_models_of(file: YamlFile, corpora: Mapping[str, CorpusEntry]) -> None:
    trained_on = [name for name, entry in corpora.items() if not entry.models_of]
    for entry in corpora.values():
        if entry.models_of and entry.models_of not in trained_on:
            with file.locating(*entry.place, "models_of"):
                raise unknown("corpus that is trained on", entry.models_of, trained_on)


def _metrics(file: YamlFile) -> list[str]:
    with file.locating("metrics"):
        metrics = names_in("metrics", file.content.get("metrics", DEFAULT_METRICS))
    for index, metric in enumerate(metrics):
        with file.locating("metrics", index):
            if metric not in METRICS:
                raise unknown("metric", metric, METRICS)
            if metric in metrics[:index]:
                raise UserError(f"{metric} is given twice.")
    return metrics


def _named_entries(file: YamlFile, section: str) -> Iterator[tuple[Place, str, Any]]:
    """Yield the place, name and content of each entry. One in a list is named after its file, or as it is written."""
    entries = file.content.get(section)
    if not entries:
        raise file.error((section,), f"An experiment needs `{section}`, with at least one entry.")
    if isinstance(entries, dict):
        for name, content in entries.items():
            if not name.strip():
                raise file.error((section, name), f"An entry of {section} needs a name.")
            yield (section, name), name, content
        return
    with file.locating(section):
        listed = names_in(section, entries)
    names = [Path(content).stem or content for content in listed]
    for index, (name, content) in enumerate(zip(names, listed, strict=True)):
        if name in names[:index]:
            raise file.error((section, index), f"Two entries are called '{name}'. Name each, as `NAME: {content}`.")
        yield (section, index), name, content
