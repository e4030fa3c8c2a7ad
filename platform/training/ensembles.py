"""The job of an ensemble. Nothing trains it: its weights are its members', joined."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

from cohlab.models.base import Model
from cohlab.models.config import Config
from cohlab.models.parts.ensemble import Ensemble
from cohlab.platform.store.locks import locked
from cohlab.platform.store.storage import write_json
from cohlab.platform.training import outcomes
from cohlab.platform.training.inventory import HISTORY, IDENTITY, WEIGHTS, hold
from cohlab.platform.training.job import Job
from cohlab.platform.training.repair import repair_locked


def _fields(job: Job) -> dict[str, Any]:
    return {each.name: getattr(job, each.name) for each in fields(Job)}


@dataclass(frozen=True)
class EnsembleJob(Job):
    size: int = 2

    @classmethod
    def of(cls, first: Job, size: int) -> Self:
        return cls(**_fields(first), size=size)

    @cached_property
    def members(self) -> list[Job]:
        return Job(**_fields(self)).seeded(self.size)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return self.members[0].identity | {"members": [each.key for each in self.members]}

    def build(self, config: Config | None = None) -> Model[Any]:
        return Ensemble([each.build(config) for each in self.members])

    def join(self) -> None:
        """Once the members are trained."""
        hold(self.folder)
        with locked(self.folder):
            repair_locked(self)
            if not outcomes.is_trained(self):
                states = enumerate(outcomes.weights(each)[0] for each in self.members)
                joined = {f"members.{at}.{name}": each for at, state in states for name, each in state.items()}
                write_json(self.folder / IDENTITY, self.identity)
                write_json(self.folder / HISTORY, [])
                if versions := outcomes.versions(self.members[0]):
                    write_json(self.folder / outcomes.VERSIONS, versions)
                outcomes.save([joined], self.folder / WEIGHTS)
