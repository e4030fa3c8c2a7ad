"""The `tune` command."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from cohlab.platform.commands.train import TrainResult
from cohlab.platform.config.requests import Request
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.runtime.plan import DryRunResult
from cohlab.platform.runtime.runtime import Runtime
from cohlab.platform.search import dry_run
from cohlab.platform.search.keys import search_from_keys, train_arguments
from cohlab.platform.search.report import StudyReport
from cohlab.platform.search.study_group import StudyGroup


@dataclass(frozen=True, kw_only=True, repr=False)
class TuneResult(TrainResult):
    """What `tune` returns. Its frame has a row for each trial.

    The figure to report is `test_mean`. `test` holds the scores of the one model that is saved.
    """

    test_mean: dict[str, Any] | None  # the winner's mean over fresh seeds; None with gain=false
    saved_model: dict[str, Any]  # the `seed` and `test` scores of the model in `run`
    study: str
    trials: dict[str, int]
    stopped: str
    lag: int
    edges: list[dict[str, Any]]  # the winner's values that lie at an end of their searched range
    gain: dict[str, Any] | None
    importance: dict[str, float] | None
    front: list[dict[str, Any]] | None

    @classmethod
    def from_report(cls, report: StudyReport) -> Self:
        """Return the result of the study that this report is of."""
        header, *rows = report.records()
        links = [f"Run: {report.model.run.id}", f"Open the report: cohlab ui run={report.study.run.id}"]
        return cls(
            **report.model.json_keys() | report.json_keys(),
            lag=report.study.lag,
            edges=[asdict(edge) for edge in report.study.edges],
            blocks=[*report.blocks(), *links],
            records=[dict(zip(header, row, strict=True)) for row in rows],
        )

    def to_dict(self) -> dict[str, Any]:
        """Return what `format=json` prints, with the winner's result first."""
        return dict.fromkeys(("test_mean", "gain", "saved_model")) | super().to_dict()


def tune(request: Request[SearchSettings]) -> TuneResult | DryRunResult:
    """Search a model's hyperparameters on dev, then score the winner on test."""
    with Runtime.open(request) as runtime:
        search = search_from_keys(runtime)  # the space, the corpus, and how the winner is chosen
        if search.settings.dry_run:
            return dry_run.forecast(search, runtime.resources)

        with StudyGroup.open([search], runtime.resources, runtime.tracker, runtime.progress) as group:
            group.run_trials()
            group.select_winners()
            study = group.only_study()
            model = study.test_winner()
            comparison = study.compare_with_default(model) if search.settings.gain else None
            report = StudyReport(study, model, comparison, train_arguments(runtime, model.job.config))
            report.log_to_mlflow()
        return TuneResult.from_report(report)
