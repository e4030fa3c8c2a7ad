"""A study in Optuna's database. It is the record of a search: running on it again resumes or extends it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import uuid4

import optuna
from optuna.distributions import BaseDistribution, check_distribution_compatibility
from optuna.trial import FrozenTrial, TrialState

from cohlab.models.errors import UserError
from cohlab.platform.search import database
from cohlab.platform.search.advisor import OPTUNA_STATES
from cohlab.platform.search.differences import differences
from cohlab.platform.search.records import Goal, TrialRecord
from cohlab.platform.search.space import Space
from cohlab.platform.store.relocation import followed_sources
from cohlab.platform.store.storage import check_format

FORMAT = 1


def notes_of(name: str) -> dict[str, Any]:
    """What a study says of itself; nothing if there is none."""
    with database.reading(name) as found:
        notes = next((study.user_attrs for study, _ in found), {})
    if "identity" in notes:
        check_format(f"The study '{name}'", notes.get("format"), FORMAT)
    return notes


def first_searched(notes: Mapping[str, Any]) -> set[str]:
    """The fields that the study with these notes varied when it started."""
    return {key.removeprefix("model.") for key, value in notes.get("identity", {}).items() if isinstance(value, dict)}


def winner_of(name: str) -> dict[str, Any]:
    """The `model` and `config` that a finished study chose, with its `data` settings and `metric`."""
    if not (winner := notes_of(name).get("winner")):
        raise UserError(f"There is no finished study named '{name}' {database.where()}.")
    return winner | {"data": winner["data"] and followed_sources(winner["data"])}


def best_configs(name: str) -> list[dict[str, Any]]:
    """The winner's fields, then those of the complete trials by their scores."""
    with database.reading(name) as found:
        for study, _ in found:
            notes, trials = study.user_attrs, study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
            trials.sort(key=lambda each: -(each.value or 0))
            winners = [notes["winner"]["config"]] if "winner" in notes else []
            if trials:
                return [*winners, *(_config(each, notes["identity"]) for each in trials)]
    raise UserError(f"There is no study named '{name}' with a complete trial {database.where()}.")


def _fixed(identity: Mapping[str, Any]) -> dict[str, Any]:
    fields = {key.removeprefix("model."): value for key, value in identity.items() if key.startswith("model.")}
    return {name: value for name, value in fields.items() if not isinstance(value, dict)}


def _config(trial: FrozenTrial, identity: Mapping[str, Any]) -> dict[str, Any]:
    """A trial of the first release notes no `config`, and has the space that its study started with."""
    return (
        trial.user_attrs.get("config") or _fixed(identity) | trial.system_attrs.get("fixed_params", {}) | trial.params
    )


class StoredStudy:
    def __init__(
        self, name: str, held: database.Locked, space: Space, identity: dict[str, Any], data: dict[str, Any] | None
    ) -> None:
        self.name, self.space, self.storage, self.check_lock = name, space, held.storage, held.check
        self.optuna = optuna.create_study(
            storage=self.storage, study_name=name, direction="maximize", load_if_exists=True
        )
        self._id = self.storage.get_study_id_from_name(name)
        self._trials = self.optuna.get_trials(deepcopy=False)
        self._defaults = type(space.base)().values()
        self._kinds = {field: kind for each in self._trials for field, kind in each.distributions.items()}
        self._claim(identity | {f"model.{key}": value for key, value in space.describe().items()}, data)
        self.notes = self.optuna.user_attrs
        self.count = len(self._trials)

    def _claim(self, identity: dict[str, Any], data: dict[str, Any] | None) -> None:
        notes, identity = self.optuna.user_attrs, json.loads(json.dumps(identity))
        if "identity" not in notes:
            if self._trials:
                raise UserError(f"The study '{self.name}' {database.where()} is not cohlab's. Choose another name.")
            # The identity comes last, so a kill before it leaves a study that is claimed anew.
            first = {"format": FORMAT, "key": uuid4().hex, "data": data, "confirms": True, "identity": identity}
            for key, value in first.items():
                self.optuna.set_user_attr(key, value)
            return
        check_format(f"The study '{self.name}'", notes["format"], FORMAT)
        # A field that is searched, or ever was, may change: the trials that no longer apply are set aside.
        free = {f"model.{each}" for each in (*self._kinds, *self.space.dimensions)}
        kept = {key: was for key, was in notes["identity"].items() if key not in free and not isinstance(was, dict)}
        if found := differences(kept, identity, (notes.get("data"), data)):
            raise UserError(
                f"The study '{self.name}' was started otherwise: {'; '.join(found)}. "
                f"Repeat its settings, or choose another name; start_from={self.name} carries its best trials over."
            )

    def _values(self, trial: FrozenTrial) -> dict[str, Any]:
        return self._defaults | _config(trial, self.notes["identity"])

    def misfits(self) -> list[str]:
        """The fields by which the space rules earlier trials out."""
        return sorted({name for each in self._trials for name in self.space.misfits(self._values(each))})

    def records(self, goal: Goal) -> Iterator[TrialRecord]:
        """The trials that the space holds, in the order in which they ended."""
        for each in sorted(self._trials, key=lambda each: each.datetime_complete or datetime.max):
            if (params := self.space.locate(self._values(each))) is not None:
                state: Any = database.STATES.get(each.state, "open")
                notes, curve = each.user_attrs, dict(each.intermediate_values)
                cost = notes.get(goal.cost or "")
                yield TrialRecord(
                    each.number, params, state, curve, notes.get("metrics", {}), cost, notes.get("reason")
                )

    def add(self, params: dict[str, Any], kinds: Mapping[str, BaseDistribution]) -> TrialRecord:
        """In one transaction. Optuna's own `params` lack a field whose choices have changed, which it would refuse."""
        self.check_lock()
        known = {}
        for field, kind in kinds.items():
            with suppress(ValueError):
                check_distribution_compatibility(self._kinds.setdefault(field, kind), kind)
                known[field] = kind
        trial = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params={field: params[field] for field in known},
            distributions=known,
            user_attrs={"config": self.space.base.values() | params},
        )
        self.storage.create_new_trial(self._id, trial)
        self.count += 1
        return TrialRecord(self.count - 1, params)

    def _trial_id(self, record: TrialRecord) -> int:
        return self.storage.get_trial_id_from_study_id_trial_number(self._id, record.number)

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
            self.storage.set_trial_user_attr(trial, goal.cost, record.cost)
        scores = [goal.score(record)] if complete else [*record.curve.values()][-1:] * (record.state == "pruned")
        self.storage.set_trial_state_values(trial, OPTUNA_STATES[record.state], scores or None)
