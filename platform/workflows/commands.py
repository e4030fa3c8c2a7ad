"""The commands, for the command line and Python alike. A workflow's libraries load only when it runs."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from cohlab.models.config import Config
from cohlab.platform.ablation.data_factors import data_value, varying
from cohlab.platform.ablation.settings import AblationSettings
from cohlab.platform.corpus.settings import DataConfig, ReadConfig
from cohlab.platform.reproduction.settings import ReproductionSettings
from cohlab.platform.search.settings import SearchSettings
from cohlab.platform.workflows import settings
from cohlab.platform.workflows.requests import Keys, Request


@dataclass(frozen=True)
class Command:
    name: str  # also that of its module here, and of the function in it
    summary: str
    keys: Keys[Any]

    def run(self, request: Request[Any]) -> Any:
        from cohlab.platform.store.upgrades import open_home

        open_home(best_effort=self.name == "stored")  # which is the way to make room on a full disk
        return resolve_name(f"{__package__}.{self.name}:{self.name}")(request)


COMMANDS = {
    each.name: each
    for each in (
        Command("prepare", "Turn a corpus into its cached, training-ready form.", Keys(Config, DataConfig)),
        Command(
            "train",
            "Train one configuration, and score it on dev and test.",
            Keys(settings.RepeatSettings, DataConfig, "all"),
        ),
        Command(
            "tune",
            "Search a model's hyperparameters on dev, then score the winner on test.",
            Keys(SearchSettings, DataConfig, "all"),
        ),
        Command(
            "ablate",
            "Find which parts of a model matter, by how much, and how sure that is.",
            Keys(AblationSettings, DataConfig, "all", dict.fromkeys(varying(), data_value)),
        ),
        Command(
            "compare",
            "Compare finished runs on the same documents.",
            Keys(settings.CompareSettings, settings.CorpusData),
        ),
        Command("export", "Write a trained model as a folder that stands alone.", Keys(settings.ExportSettings)),
        Command(
            "evaluate",
            "Score a trained model on a corpus.",
            Keys(settings.EvaluateSettings, settings.CorpusData, "decoding"),
        ),
        Command(
            "order", "Put the sentences of each text in order.", Keys(settings.InputSettings, ReadConfig, "decoding")
        ),
        Command(
            "score", "Score how coherent each text is as given.", Keys(settings.InputSettings, ReadConfig, "decoding")
        ),
        Command(
            "reproduce",
            "Run every row of a paper's table, and show the published scores beside ours.",
            Keys(ReproductionSettings, DataConfig),
        ),
        Command(
            "explain",
            "Show what a trained model relies on, in an HTML page.",
            Keys(settings.ExplainSettings, settings.ExplainData, "decoding"),
        ),
        Command("stored", "List what is stored, with sizes, or remove some of it.", Keys(settings.StoredSettings)),
        Command("ui", "Open MLflow on the results.", Keys(settings.UiSettings)),
    )
}
