"""The `ablate` command."""

from dataclasses import dataclass
from typing import Any

from cohlab.platform.ablation.ablation import Ablation
from cohlab.platform.ablation.factors import requested_design
from cohlab.platform.ablation.paired_result import PairedResult
from cohlab.platform.ablation.tuned_baseline import with_keys_of_study
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.runtime.plan import DryRunResult
from cohlab.platform.runtime.runtime import Runtime
from cohlab.platform.search.stored_study import winner_of


@dataclass(frozen=True, kw_only=True, repr=False)
class AblateResult(PairedResult):
    """What `ablate` returns. Its frame has a row for each variant."""

    effects: list[dict[str, Any]]
    curves: list[dict[str, Any]]
    stopped: str | None
    trainings: int


def ablate(request: Request[AblationSettings]) -> AblateResult | DryRunResult:
    """Train a model's variants on the same seeds, and compare each with the baseline."""
    settings = request.settings
    winner = winner_of(settings.baseline) if settings.baseline else None
    if winner:  # baseline= starts from a study's winner
        request = with_keys_of_study(request, winner)

    with Runtime.open(request) as runtime:
        design = requested_design(runtime, winner)  # the baseline and its variants
        ablation = Ablation(runtime, design, winner)  # their corpora and jobs
        if settings.dry_run:
            return ablation.dry_run()

        if settings.trials:
            ablation.tune_variants()
        with runtime.progress("training") as update:
            ablation.train_first_round(update)
            if settings.seeds == "auto":
                ablation.add_seeds_until_settled(update)
        table = ablation.table()
        ablation.record(table)
    return AblateResult.of(table, ablation.run.id, trainings=ablation.trainings.count)
