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
from cohlab.platform.training.inventory import HISTORY, IDENTITY, VERSIONS, WEIGHTS, hold
from cohlab.platform.training.job import Job
from cohlab.platform.training.repair import repair_locked


def _job_fields(job: Job) -> dict[str, Any]:
    return {field.name: getattr(job, field.name) for field in fields(Job)}


@dataclass(frozen=True)
class EnsembleJob(Job):
    """One configuration on `size` consecutive seeds, as one model."""

    size: int = 2

    @classmethod
    def of(cls, first: Job, size: int) -> Self:
        """Return the ensemble whose first member is this job."""
        return cls(**_job_fields(first), size=size)

    @cached_property
    def members(self) -> list[Job]:
        """The job of each seed."""
        return Job(**_job_fields(self)).seeded(self.size)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The first member's identity, with the keys of all."""
        return self.members[0].identity | {"members": [member.key for member in self.members]}

    def build(self, config: Config | None = None) -> Model[Any]:
        """Return the ensemble with its members' initial weights."""
        return Ensemble([member.build(config) for member in self.members])

    def join(self) -> None:
        """Store the weights of the members, which must be trained, as the ensemble's outcome."""
        hold(self.folder)
        with locked(self.folder):
            repair_locked(self)
            if outcomes.is_trained(self):
                return
            joined = {}
            for index, member in enumerate(self.members):
                for name, tensor in outcomes.weights(member)[0].items():
                    joined[f"members.{index}.{name}"] = tensor
            write_json(self.folder / IDENTITY, self.identity)
            write_json(self.folder / HISTORY, [])
            if versions := outcomes.versions(self.members[0]):
                write_json(self.folder / VERSIONS, versions)
            outcomes.save([joined], self.folder / WEIGHTS)
