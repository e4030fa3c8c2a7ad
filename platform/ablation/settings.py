"""The keys of an ablation."""

from dataclasses import dataclass
from typing import Literal

from cohlab.models.config import option
from cohlab.models.errors import UserError
from cohlab.platform.training.settings import TrainSettings


@dataclass(frozen=True, kw_only=True)
class AblationSettings(TrainSettings):
    model: str = option("dcm", "the model's name, or several to compare, as cnn,context")
    design: Literal["leave_one_out", "factorial"] = option("leave_one_out", "how factors are combined")
    factors: str | None = option(None, "use only these factors of the model's YAML, as similarity,dropout")
    variants: str | None = option(None, "a YAML file that maps your names for variants to their fields")
    baseline: str | None = option(None, "a study whose winner is the baseline, in place of the defaults")
    seeds: int = option(10, "runs of each variant", high=1000)
    split: Literal["dev", "test"] = option("dev", "the documents that are scored; test is for the final table")
    trials: int | None = option(None, "give every variant a search of its own, of this many trials", low=1)
    space: str | None = option(None, "a YAML file for those searches, in place of the model's own")
    study: str | None = option(None, "a name; the same name extends the same MLflow run")
    dry_run: bool = option(False, "list the runs and forecast the time; train nothing")

    @property
    def part(self) -> Literal["crossed", "test"]:
        """Dev also chooses each run's epoch. Scored plainly, it would favour variants whose curves are noisier."""
        return "test" if self.split == "test" else "crossed"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seeds < 2:
            raise UserError(f"seeds={self.seeds} cannot show how much runs vary. Use at least 2; 10 is the default.")
