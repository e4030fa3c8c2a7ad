"""The list of commands, each with its summary and the keys that it takes."""

from dataclasses import dataclass
from typing import Any

from cohlab.platform.config import command_settings
from cohlab.platform.config.ablation_settings import AblationSettings
from cohlab.platform.config.data_factors import factor_options, parse_data_factor
from cohlab.platform.config.experiment_settings import ExperimentSettings
from cohlab.platform.config.reproduction_settings import ReproductionData, ReproductionSettings
from cohlab.platform.config.requests import Keys
from cohlab.platform.config.search_settings import SearchSettings
from cohlab.platform.corpus.settings import DataConfig, ReadConfig


@dataclass(frozen=True)
class Command:
    """What the command line, Python, `--help` and the reference know of a command."""

    name: str  # also that of its file in commands/, and of the function in that file
    summary: str
    keys: Keys[Any]


COMMANDS = {
    command.name: command
    for command in (
        Command(
            "prepare",
            "Turn a corpus into its cached, training-ready form.",
            Keys(command_settings.PrepareSettings, DataConfig),
        ),
        Command(
            "train",
            "Train one configuration, and score it on dev and test.",
            Keys(command_settings.TrainCommandSettings, DataConfig, "all"),
        ),
        Command(
            "tune",
            "Search a model's hyperparameters on dev, then score the winner on test.",
            Keys(SearchSettings, DataConfig, "all"),
        ),
        Command(
            "ablate",
            "Find which parts of a model matter, by how much, and how sure that is.",
            Keys(AblationSettings, DataConfig, "all", dict.fromkeys(factor_options(), parse_data_factor)),
        ),
        Command(
            "experiment",
            "Run a paper's experiments from one file, and write its tables and appendix.",
            Keys(ExperimentSettings),
        ),
        Command(
            "compare",
            "Compare finished runs on the same documents.",
            Keys(command_settings.CompareSettings, command_settings.CorpusData),
        ),
        Command(
            "export", "Write a trained model as a folder that stands alone.", Keys(command_settings.ExportSettings)
        ),
        Command(
            "evaluate",
            "Score a trained model on a corpus.",
            Keys(command_settings.EvaluateSettings, command_settings.CorpusData, "decoding"),
        ),
        Command(
            "order",
            "Put the sentences of each text in order.",
            Keys(command_settings.InputSettings, ReadConfig, "decoding"),
        ),
        Command(
            "score",
            "Score how coherent each text is as given.",
            Keys(command_settings.ScoreSettings, ReadConfig, "decoding"),
        ),
        Command(
            "reproduce",
            "Run every row of a paper's table, and show the published scores beside ours.",
            Keys(ReproductionSettings, ReproductionData),
        ),
        Command(
            "explain",
            "Show what a trained model relies on, in an HTML page.",
            Keys(command_settings.ExplainSettings, command_settings.ExplainData, "decoding"),
        ),
        Command(
            "stored", "List what is stored, with sizes, or remove some of it.", Keys(command_settings.StoredSettings)
        ),
        Command("ui", "Open MLflow on the results.", Keys(command_settings.UiSettings)),
    )
}
