"""The keys of an ablation."""

from dataclasses import dataclass
from typing import Any, Literal

from cohlab.models.config import Option, option
from cohlab.models.errors import UserError
from cohlab.platform.config.durations import parse_duration
from cohlab.platform.config.search_settings import WITHIN
from cohlab.platform.config.training_settings import WatchedSettings
from cohlab.platform.stats.scales import DEFAULT_WITHIN

DEFAULT_MAX_SEEDS = 30


class _NumberOrAuto(Option):
    """An option that takes a whole number, or the word `auto`."""

    def check(self, key: str, value: Any) -> Any:
        if not isinstance(value, str):
            return super().check(key, value)
        if value != "auto":
            raise UserError(f"{key} must be a whole number or auto; got {value!r}.")
        return value


@dataclass(frozen=True, kw_only=True)
class AblationSettings(WatchedSettings):
    model: str = option("dcm", "the model's name, or several to compare, as cnn,context")
    design: Literal["leave_one_out", "factorial"] = option("leave_one_out", "how factors are combined")
    factors: str | None = option(None, "use only these factors of the model's YAML, as similarity,dropout")
    variants: str | None = option(None, "a YAML file that maps your names for variants to their fields")
    baseline: str | None = option(None, "a study whose winner is the baseline, in place of the defaults")
    seeds: int | Literal["auto"] = option(
        10,
        "seeds of each variant, raised for a large design unless typed; auto adds seeds until there is a verdict",
        high=1000,
    )
    max_seeds: int | None = option(None, f"with seeds=auto, the most; {DEFAULT_MAX_SEEDS} by default", low=3, high=1000)
    time: str | None = option(None, "with seeds=auto, stop adding seeds after this long, as 90s, 10m or 2h")
    within: float = option(DEFAULT_WITHIN, WITHIN, low=0, high=2)
    split: Literal["dev", "test"] | None = option(
        None, "the documents that are scored; by default dev, but test with baseline= or trials="
    )
    folds: int | None = option(
        None, "cross-validate on this many folds of train, or use dev if 0; 3 if dev is tiny", low=0, high=20
    )
    untuned: bool = option(False, "let a study's winner be compared with other models that were not tuned")
    trials: int | None = option(None, "give every variant a search of its own, of this many trials", low=1)
    space: str | None = option(None, "a YAML file for those searches, in place of the model's own")
    study: str | None = option(None, "a name; the same name extends the same MLflow run")
    dry_run: bool = option(False, "list the jobs and forecast the time; train nothing")

    @classmethod
    def options(cls) -> dict[str, Option]:  # type: ignore[override]
        declared = super().options()
        return declared | {"seeds": _NumberOrAuto(**vars(declared["seeds"]))}

    @property
    def most_seeds(self) -> int | None:
        """The limit on seeds with seeds=auto, or None if their number is fixed."""
        return (self.max_seeds or DEFAULT_MAX_SEEDS) if self.seeds == "auto" else None

    @property
    def seconds(self) -> float | None:
        """The limit of `time=`, in seconds."""
        return parse_duration("time", self.time)

    @property
    def judged_split(self) -> Literal["dev", "test"]:
        """The split that the table is of. What was tuned on dev is judged on test."""
        return self.split or ("test" if self.baseline or self.trials else "dev")

    @property
    def part(self) -> Literal["crossed", "test"]:
        """Which stored results are judged: test, or "crossed" dev, where each half chooses the other's epoch.

        Dev also drives early stopping, so its plain score would favour variants with noisier learning curves.
        """
        return "test" if self.judged_split == "test" else "crossed"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.folds == 1:
            raise UserError("folds must be at least 2, or 0 to use dev; got 1.")
        if self.trials and self.split == "dev":
            raise UserError(
                "trials= chooses each variant's settings on the documents that split=dev would judge them on. "
                "Leave split= out, to judge on test."
            )
        if self.seeds == "auto":
            parse_duration("time", self.time)  # refuses a malformed time=
        elif self.max_seeds or self.time:
            raise UserError(f"max_seeds= and time= limit seeds=auto. Add that, in place of seeds={self.seeds}.")
        elif self.seeds < 2:
            raise UserError(f"seeds={self.seeds} cannot show how much seeds vary. Use at least 2; 10 is the default.")
