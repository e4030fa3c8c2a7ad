"""A study in Optuna's database. It is the record of a search: running on it again resumes or extends it.

A study's *notes* (Optuna's `user_attrs`) hold its `key`, its `data` settings, its `lag`, its `winner`, and its
`identity`: the model, corpus, seed and fields that it started with. A trial's notes hold its `number`, `config` and
result.
"""

import json
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import optuna
from optuna.distributions import BaseDistribution, check_distribution_compatibility
from optuna.trial import FrozenTrial, TrialState

from cohlab.models.errors import UserError
from cohlab.models.loading.registry import short_name
from cohlab.platform.config.grammar import format_value
from cohlab.platform.corpus.featurizer import TEXT_RULES
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.corpus.stored_corpus import find_corpus
from cohlab.platform.search import database
from cohlab.platform.search.space import Space
from cohlab.platform.search.trial_record import Goal, Params, TrialRecord
from cohlab.platform.store.migrations.studies import upgraded_notes, upgraded_trials
from cohlab.platform.store.relocation import followed_sources
from cohlab.platform.store.storage import check_format
from cohlab.platform.training.job import Job

FORMAT = 1
# The note of a trial that holds each cost. A note named `order_ms` or `train_seconds` is not CPU time, and is not read.
COST_NOTES = {"parameters": "parameters", "order_ms": "order_cpu_ms", "train_seconds": "train_cpu_seconds"}
OPTUNA_STATES = {state: optuna_state for optuna_state, state in database.STATES.items()}
CHANGES_SHOWN = 5


@dataclass(frozen=True)
class Winner:
    """The configuration that a finished study chose, and what it chose it by."""

    model: str
    config: dict[str, Any]
    metric: str
    init: str | None  # the model that it fine-tuned
    data: dict[str, Any] | None  # the `data.*` settings, if the study recorded them
    corpus: str  # the fingerprint
    fresh_seed: int  # the first seed that played no part in the choice


def winner_of(name: str) -> Winner:
    """Return the winner of the study of this name. Raise a `UserError` if it has none."""
    notes = notes_of(name)
    winner = notes.get("winner")
    if not winner:
        raise UserError(f"There is no finished study named '{name}' {database.where()}.")
    return Winner(
        model=winner["model"],
        config=winner["config"],
        metric=notes["identity"]["metric"],
        init=winner["init"],
        data=winner["data"] and followed_sources(winner["data"]),
        corpus=notes["identity"]["corpus"],
        fresh_seed=winner["fresh_seed"],
    )


def notes_of(name: str) -> dict[str, Any]:
    """Return the notes of the study of this name. They are empty if no such study has been started."""
    with database.reading(name) as studies:
        for study, _ in studies:
            return _notes(study)
    return {}


def trials_of(name: str, space: Space, goal: Goal) -> list[TrialRecord]:
    """Return the stored trials that lie in the space, without locking or starting the study."""
    with database.reading(name) as studies:
        for study, _ in studies:
            if _notes(study):
                return _records(latest_trials(study), space, goal)
    return []


def best_configs(name: str) -> list[dict[str, Any]]:
    """Return the configuration of a study's winner, then those of its complete trials, the best first."""
    with database.reading(name) as studies:
        for study, _ in studies:
            notes = _notes(study)
            complete = [trial for trial in latest_trials(study).values() if trial.state == TrialState.COMPLETE]
            if notes and complete:
                complete.sort(key=lambda trial: -(trial.value or 0))
                configs = [trial.user_attrs["config"] for trial in complete]
                return [notes["winner"]["config"], *configs] if notes.get("winner") else configs
    raise UserError(f"There is no study named '{name}' with a complete trial {database.where()}.")


def latest_trials(study: optuna.Study) -> dict[int, FrozenTrial]:
    """Return a study's trials by their numbers. Optuna cannot reopen a trial, so one that ran again has a new entry."""
    return {trial.user_attrs["number"]: trial for trial in upgraded_trials(study)}


def searched_fields(notes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that a study varied when it started, as `Space.describe` gave them."""
    return {name: value for name, value in _model_fields(notes).items() if isinstance(value, dict)}


def fixed_fields(notes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that had one value when a study started."""
    return {name: value for name, value in _model_fields(notes).items() if not isinstance(value, dict)}


def _model_fields(notes: Mapping[str, Any]) -> dict[str, Any]:
    identity = notes.get("identity", {})
    return {key.removeprefix("model."): value for key, value in identity.items() if key.startswith("model.")}


def _notes(study: optuna.Study) -> dict[str, Any]:
    notes = study.user_attrs
    if "identity" not in notes:
        return {}
    check_format(f"The study '{study.study_name}'", notes.get("format"), FORMAT)
    return upgraded_notes(notes)


def _field_values(trial: FrozenTrial, space: Space) -> dict[str, Any]:
    """Return a trial's configuration. A field that the model has gained since then has its default."""
    defaults = type(space.base)().values()
    return {**defaults, **trial.user_attrs["config"]}


def _records(trials: Mapping[int, FrozenTrial], space: Space, goal: Goal) -> list[TrialRecord]:
    """Return the trials that lie in the space, by number."""
    records = []
    for number in sorted(trials):
        trial = trials[number]
        params = space.locate(_field_values(trial, space))
        if params is None:
            continue
        record = TrialRecord(
            number=number,
            params=params,
            state=database.STATES.get(trial.state, "open"),
            curve=dict(trial.intermediate_values),
            metrics=trial.user_attrs.get("metrics", {}),
            cost=trial.user_attrs.get(COST_NOTES[goal.cost]) if goal.cost else None,
            reason=trial.user_attrs.get("reason"),
            job_key=trial.user_attrs["job"],
        )
        records.append(record)
    return records


class StoredStudy:
    """Reads and writes a study that this process has locked.

    A new study notes its `identity` and its `data` settings. One that goes on is refused if its identity has changed;
    `data` then serves to say why the corpus is another.
    """

    def __init__(
        self, name: str, lock: database.Locked, space: Space, identity: dict[str, Any], data: dict[str, Any] | None
    ) -> None:
        self.name = name
        self.storage = lock.storage
        self.check_lock = lock.check
        self._space = space
        self._study = optuna.create_study(
            storage=self.storage, study_name=name, direction="maximize", load_if_exists=True
        )
        self._study_id = self.storage.get_study_id_from_name(name)
        self._earlier_trials = latest_trials(self._study)  # those of earlier commands
        self._optuna_numbers = {number: trial.number for number, trial in self._earlier_trials.items()}
        self._distributions: dict[str, BaseDistribution] = {}  # of each field that was ever searched
        for trial in self._earlier_trials.values():
            self._distributions |= trial.distributions
        self.trial_count = len(self._earlier_trials)  # with those that lie outside the space

        fields = {f"model.{field}": value for field, value in space.describe().items()}
        identity = json.loads(json.dumps(identity | fields))  # as it would be read back, with lists for tuples
        if notes := _notes(self._study):
            self._check_unchanged(notes, identity, data)
        else:
            self._start(identity, data)
        self.notes = _notes(self._study)
        # Tells this study from one of the same name in another home that has the same MLflow or storage.
        self.key: str = self.notes["key"]

    def _start(self, identity: dict[str, Any], data: dict[str, Any] | None) -> None:
        if self._earlier_trials:
            raise UserError(f"The study '{self.name}' {database.where()} is not cohlab's. Choose another name.")
        notes = {"format": FORMAT, "key": uuid4().hex, "data": data, "text_rules": TEXT_RULES}
        notes["identity"] = identity  # it comes last, so a kill before it leaves a study that is started anew
        for key, value in notes.items():
            self._study.set_user_attr(key, value)

    def _check_unchanged(self, notes: dict[str, Any], identity: dict[str, Any], data: dict[str, Any] | None) -> None:
        # A field that is searched, or ever was, may change: the trials that no longer apply are set aside.
        searched = {*self._distributions, *self._space.dimensions, *searched_fields(notes)}
        may_change = {f"model.{field}" for field in searched}
        must_stay = {key: value for key, value in notes["identity"].items() if key not in may_change}
        if changes := _identity_changes(must_stay, identity, notes["data"], data):
            raise _started_otherwise(self.name, changes)

    def settle_lag(self, typed: int | None, default: int) -> int:
        """Store and return the study's lag: the `typed` one, or else the one that it has, or else the `default`."""
        lag: int = next(lag for lag in (typed, self.notes["lag"], default) if lag is not None)
        if lag != self.notes["lag"]:
            self._study.set_user_attr("lag", lag)
        return lag

    def records(self, goal: Goal) -> list[TrialRecord]:
        """Return the trials of earlier commands that lie in the space, by number."""
        return _records(self._earlier_trials, self._space, goal)

    def fields_outside_space(self) -> list[str]:
        """Return the fields by which trials of earlier commands lie outside the space."""
        fields: set[str] = set()
        for trial in self._earlier_trials.values():
            fields.update(self._space.fields_outside(_field_values(trial, self._space)))
        return sorted(fields)

    def add(self, params: Params) -> TrialRecord:
        """Store a new, open trial in one transaction."""
        self.check_lock()
        # Optuna refuses a field whose choices have changed. Such a field is only in the trial's `config` note.
        accepted = {}
        fixed_trial = optuna.trial.FixedTrial(params)
        self._space.suggest(fixed_trial)
        for field, distribution in fixed_trial.distributions.items():
            with suppress(ValueError):
                check_distribution_compatibility(self._distributions.setdefault(field, distribution), distribution)
                accepted[field] = distribution
        record = TrialRecord(self.trial_count, params)
        self._insert(record, {field: params[field] for field in accepted}, accepted)
        self.trial_count += 1
        return record

    def reopen(self, ended: TrialRecord) -> TrialRecord:
        """Open a trial that an earlier command ended. Its earlier result stays in the database, but is not read."""
        self.check_lock()
        earlier = self._earlier_trials[ended.number]
        record = TrialRecord(ended.number, ended.params)
        self._insert(record, earlier.params, earlier.distributions)
        return record

    def _insert(self, record: TrialRecord, params: Params, distributions: dict[str, BaseDistribution]) -> None:
        notes = {"number": record.number, "config": self._space.base.values() | record.params}
        trial = optuna.trial.create_trial(
            state=TrialState.RUNNING, params=params, distributions=distributions, user_attrs=notes
        )
        trial_id = self.storage.create_new_trial(self._study_id, trial)
        self._optuna_numbers[record.number] = self.storage.get_trial_number_from_id(trial_id)

    def finish(self, record: TrialRecord, goal: Goal) -> None:
        """Store an ended trial. Its curve is stored only now, since an open trial reports it again when it goes on."""
        self.check_lock()
        storage = self.storage
        trial_id = storage.get_trial_id_from_study_id_trial_number(self._study_id, self._optuna_numbers[record.number])
        for epoch, best_score in record.curve.items():
            storage.set_trial_intermediate_value(trial_id, epoch, best_score)
        scores = None
        if record.state == "complete":
            storage.set_trial_user_attr(trial_id, "metrics", record.metrics)
            scores = [goal.score(record)]
        else:
            storage.set_trial_user_attr(trial_id, "reason", record.reason)
            if record.pruned_score is not None:
                scores = [record.pruned_score]
        if goal.cost and record.cost is not None:
            storage.set_trial_user_attr(trial_id, COST_NOTES[goal.cost], record.cost)
        storage.set_trial_user_attr(trial_id, "job", record.job_key)
        storage.set_trial_state_values(trial_id, OPTUNA_STATES[record.state], scores)

    def set_winner(self, job: Job, data: dict[str, Any] | None, fresh_seed: int) -> None:
        """Note the winner, for `winner_of` to read."""
        lineage = job.corpus.lineage
        winner = {
            "model": job.model,
            "config": job.config.values(),
            "metric": job.metric,
            "data": data,
            "init": lineage["init"] if lineage else None,
            "fresh_seed": fresh_seed,
        }
        self._study.set_user_attr("winner", winner)

    def clear_winner(self) -> None:
        """Note that the study has no winner."""
        self._study.set_user_attr("winner", None)


def corpus_of_other_text_rules(
    name: str, notes: Mapping[str, Any], data: Mapping[str, Any], init: str | None
) -> Corpus | None:
    """Return the study's own corpus if today's text rules would prepare another, and otherwise None.

    `data` holds the command's `data.*` settings, and `init` the id of the run that it fine-tunes. Both must be the
    study's.
    """
    if not notes.get("data") or notes["text_rules"] == TEXT_RULES:
        return None
    first_data = DataConfig.within(notes["data"]).values()
    for key in ("source", "vectors"):
        if _has_moved(first_data[key], data[key]):
            first_data[key] = data[key]
    if changes := _data_changes(first_data, data):
        raise _started_otherwise(name, changes)
    corpus = find_corpus(notes["identity"]["corpus"])
    if corpus is None:
        raise UserError(
            f"The corpus of the study '{name}' is gone, and today's cohlab would prepare another. Choose another "
            f"name; {shlex.quote(f'start_from={name}')} carries its best trials over."
        )
    first_init = corpus.lineage["run"] if corpus.lineage else None
    if first_init != init:
        raise _started_otherwise(name, [_change("init", first_init, init)])
    return corpus


def _has_moved(first_path: str | None, path: str | None) -> bool:
    """Return whether a local file has left its place, and `path` has its name."""
    if not first_path or not path:
        return False
    first = Path(first_path)
    return first.is_absolute() and not first.exists() and first.name == Path(path).name


def _started_otherwise(name: str, changes: Sequence[str]) -> UserError:
    return UserError(
        f"The study '{name}' was started otherwise: {'; '.join(changes)}. Repeat its settings, or choose another "
        f"name; {shlex.quote(f'start_from={name}')} carries its best trials over."
    )


def _identity_changes(
    first: Mapping[str, Any],
    now: Mapping[str, Any],
    first_data: Mapping[str, Any] | None,
    data: Mapping[str, Any] | None,
) -> list[str]:
    """Say how an identity has changed. A new field of the model is no change, nor is the folder of its file."""
    first_model, model = short_name(first.get("model", "")), short_name(now.get("model", ""))
    if first_model != model:  # its fields differ too, which is not worth saying
        return [_change("model", first_model, model)]
    changes = []
    for key, value in first.items():
        if key == "model" or now.get(key) == value:
            continue
        if key == "corpus":
            changes += _corpus_changes(first_data, data)
        else:
            changes.append(_change(key, value, now.get(key)))
    if len(changes) > CHANGES_SHOWN:
        return [*changes[:CHANGES_SHOWN], f"and {len(changes) - CHANGES_SHOWN} more"]
    return changes


def _corpus_changes(first_data: Mapping[str, Any] | None, data: Mapping[str, Any] | None) -> list[str]:
    if not first_data or not data:
        return ["the corpus, or how it is prepared, has changed"]
    vectors = f" or of {data['vectors']}" if data.get("vectors") else ""
    return _data_changes(first_data, data) or [f"the content of {data['source']}{vectors} has changed"]


def _data_changes(first_data: Mapping[str, Any], data: Mapping[str, Any]) -> list[str]:
    changes = []
    for name, value in first_data.items():
        if data.get(name) != value:
            key = "data" if name == "source" else f"data.{name}"
            changes.append(_change(key, value, data.get(name)))
    return changes


def _change(key: str, first_value: Any, value: Any) -> str:
    return f"{key} was {format_value(first_value)} and is now {format_value(value)}"
