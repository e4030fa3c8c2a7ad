"""A study in Optuna's database. It is the record of a search: running on it again resumes or extends it."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import uuid4

import optuna
from optuna.distributions import BaseDistribution, check_distribution_compatibility
from optuna.trial import FrozenTrial, TrialState

from cohlab.models.errors import UserError
from cohlab.platform.corpus.featurizer import TEXT_RULES
from cohlab.platform.search import database
from cohlab.platform.search.advisor import OPTUNA_STATES
from cohlab.platform.search.differences import differences
from cohlab.platform.search.records import Goal, TrialRecord
from cohlab.platform.search.space import Space
from cohlab.platform.store.relocation import followed_sources
from cohlab.platform.store.storage import check_format

FORMAT = 1
# The attribute of a trial that holds each cost. Earlier releases timed by the clock, under the cost's own name.
COST_ATTRIBUTES = {"parameters": "parameters", "order_ms": "order_cpu_ms", "train_seconds": "train_cpu_seconds"}
UNRECORDED_SEEDS = 3  # the default of `seeds`, for a winner of a release that did not note them


def notes_of(name: str) -> dict[str, Any]:
    """What a study says of itself; nothing if there is none."""
    with database.reading(name) as found:
        notes = next((study.user_attrs for study, _ in found), {})
    if "identity" in notes:
        check_format(f"The study '{name}'", notes.get("format"), FORMAT)
    return notes


def first_searched(notes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that the study with these notes varied when it started, as `Space.describe` gave them."""
    identity = notes.get("identity", {})
    return {key.removeprefix("model."): value for key, value in identity.items() if isinstance(value, dict)}


def winner_of(name: str) -> dict[str, Any]:
    """Return the `model` and `config` that a finished study chose, and what it chose them by.

    That is its `metric`, its `data` settings, the fingerprint of its `corpus`, and the seeds below `fresh_seed`.
    """
    notes = notes_of(name)
    if not (winner := notes.get("winner")):
        raise UserError(f"There is no finished study named '{name}' {database.where()}.")
    identity = notes["identity"]
    return winner | {
        "data": winner["data"] and followed_sources(winner["data"]),
        "corpus": identity["corpus"],
        "fresh_seed": winner.get("fresh_seed", identity["seed"] + UNRECORDED_SEEDS),
    }


def best_configs(name: str) -> list[dict[str, Any]]:
    """The winner's fields, then those of the complete trials by their scores."""
    with database.reading(name) as found:
        for study, _ in found:
            notes, trials = study.user_attrs, list(latest_trials(study).values())
            trials = [trial for trial in trials if trial.state == TrialState.COMPLETE]
            trials.sort(key=lambda each: -(each.value or 0))
            winners = [notes["winner"]["config"]] if notes.get("winner") else []
            if trials:
                return [*winners, *(_config(each, notes["identity"]) for each in trials)]
    raise UserError(f"There is no study named '{name}' with a complete trial {database.where()}.")


def latest_trials(study: optuna.Study) -> dict[int, FrozenTrial]:
    """Return the trials by our numbers. Optuna cannot reopen a trial, so one that ran again has a later entry."""
    return {trial.user_attrs.get("number", trial.number): trial for trial in study.get_trials(deepcopy=False)}


def started_otherwise(name: str, changes: Sequence[str]) -> UserError:
    """Return the refusal to go on with a study whose settings have these `changes`."""
    return UserError(
        f"The study '{name}' was started otherwise: {'; '.join(changes)}. Repeat its settings, or choose another "
        f"name; {shlex.quote(f'start_from={name}')} carries its best trials over."
    )


def fixed_fields(identity: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that had one value when the study with this identity started."""
    fields = {key.removeprefix("model."): value for key, value in identity.items() if key.startswith("model.")}
    return {name: value for name, value in fields.items() if not isinstance(value, dict)}


def _config(trial: FrozenTrial, identity: Mapping[str, Any]) -> dict[str, Any]:
    """A trial of the first release notes no `config`, and has the space that its study started with."""
    if config := trial.user_attrs.get("config"):
        return config
    return fixed_fields(identity) | trial.system_attrs.get("fixed_params", {}) | trial.params


class StoredStudy:
    def __init__(
        self, name: str, held: database.Locked, space: Space, identity: dict[str, Any], data: dict[str, Any] | None
    ) -> None:
        self.name, self.space, self.storage, self.check_lock = name, space, held.storage, held.check
        self.optuna = optuna.create_study(
            storage=self.storage, study_name=name, direction="maximize", load_if_exists=True
        )
        self._id = self.storage.get_study_id_from_name(name)
        self._trials = latest_trials(self.optuna)
        self._entries = {number: trial.number for number, trial in self._trials.items()}  # Optuna's numbers by ours
        self._defaults = type(space.base)().values()
        self._kinds = {field: kind for each in self._trials.values() for field, kind in each.distributions.items()}
        self._claim(identity | {f"model.{key}": value for key, value in space.describe().items()}, data)
        self.notes = self.optuna.user_attrs
        self.count = len(self._trials)

    def _claim(self, identity: dict[str, Any], data: dict[str, Any] | None) -> None:
        notes, identity = self.optuna.user_attrs, json.loads(json.dumps(identity))
        if "identity" not in notes:
            if self._trials:
                raise UserError(f"The study '{self.name}' {database.where()} is not cohlab's. Choose another name.")
            # The identity comes last, so a kill before it leaves a study that is claimed anew.
            first = {"format": FORMAT, "key": uuid4().hex, "data": data, "confirms": True, "text_rules": TEXT_RULES}
            for key, value in (first | {"identity": identity}).items():
                self.optuna.set_user_attr(key, value)
            return
        check_format(f"The study '{self.name}'", notes["format"], FORMAT)
        # A field that is searched, or ever was, may change: the trials that no longer apply are set aside.
        free = {f"model.{each}" for each in (*self._kinds, *self.space.dimensions)}
        kept = {key: was for key, was in notes["identity"].items() if key not in free and not isinstance(was, dict)}
        if changes := differences(kept, identity, (notes.get("data"), data)):
            raise started_otherwise(self.name, changes)

    def _values(self, trial: FrozenTrial) -> dict[str, Any]:
        return self._defaults | _config(trial, self.notes["identity"])

    def misfits(self) -> list[str]:
        """The fields by which the space rules earlier trials out."""
        return sorted({name for each in self._trials.values() for name in self.space.misfits(self._values(each))})

    def records(self, goal: Goal) -> Iterator[TrialRecord]:
        """The trials that the space holds, in the order in which they ended."""
        for number, trial in sorted(self._trials.items(), key=lambda pair: pair[1].datetime_complete or datetime.max):
            if (params := self.space.locate(self._values(trial))) is not None:
                state: Any = database.STATES.get(trial.state, "open")
                notes, curve = trial.user_attrs, dict(trial.intermediate_values)
                cost = notes.get(COST_ATTRIBUTES[goal.cost]) if goal.cost else None
                metrics, reason = notes.get("metrics", {}), notes.get("reason")
                yield TrialRecord(number, params, state, curve, metrics, cost, reason, notes.get("job"))

    def add(self, params: dict[str, Any], kinds: Mapping[str, BaseDistribution]) -> TrialRecord:
        """In one transaction. Optuna's own `params` lack a field whose choices have changed, which it would refuse."""
        self.check_lock()
        known = {}
        for field, kind in kinds.items():
            with suppress(ValueError):
                check_distribution_compatibility(self._kinds.setdefault(field, kind), kind)
                known[field] = kind
        record = self._open(TrialRecord(self.count, params), {field: params[field] for field in known}, known)
        self.count += 1
        return record

    def reopen(self, ended: TrialRecord) -> TrialRecord:
        """Open a trial that an earlier command ended. Its earlier result stays in the database, but is not read."""
        self.check_lock()
        earlier = self._trials[ended.number]
        return self._open(TrialRecord(ended.number, ended.params), earlier.params, earlier.distributions)

    def _open(self, record: TrialRecord, params: dict[str, Any], kinds: dict[str, BaseDistribution]) -> TrialRecord:
        notes = {"number": record.number, "config": self.space.base.values() | record.params}
        trial = optuna.trial.create_trial(
            state=TrialState.RUNNING, params=params, distributions=kinds, user_attrs=notes
        )
        self._entries[record.number] = self.storage.get_trial_number_from_id(
            self.storage.create_new_trial(self._id, trial)
        )
        return record

    def _trial_id(self, record: TrialRecord) -> int:
        return self.storage.get_trial_id_from_study_id_trial_number(self._id, self._entries[record.number])

    def finish(self, record: TrialRecord, goal: Goal) -> None:
        """An open trial's curve is not stored, since it reports all its epochs again when it goes on."""
        self.check_lock()
        trial, complete = self._trial_id(record), record.state == "complete"
        for epoch, best in record.curve.items():
            self.storage.set_trial_intermediate_value(trial, epoch, best)
        self.storage.set_trial_user_attr(
            trial, *(("metrics", record.metrics) if complete else ("reason", record.reason))
        )
        if goal.cost and record.cost is not None:
            self.storage.set_trial_user_attr(trial, COST_ATTRIBUTES[goal.cost], record.cost)
        self.storage.set_trial_user_attr(trial, "job", record.job_key)
        scores = None
        if complete:
            scores = [goal.score(record)]
        elif record.state == "pruned" and record.curve:
            scores = [*record.curve.values()][-1:]
        self.storage.set_trial_state_values(trial, OPTUNA_STATES[record.state], scores)
