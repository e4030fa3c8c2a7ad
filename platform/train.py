"""Train one configuration, and score it on dev and test."""

from typing import TYPE_CHECKING

from cohlab.platform.cli.arguments import Arguments, Keys
from cohlab.platform.cli.main import main
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.training.settings import TrainSettings

if TYPE_CHECKING:
    from cohlab.platform.cli.output import Output

KEYS = Keys(TrainSettings, DataConfig, model="all")


def run(arguments: Arguments, output: "Output") -> None:
    from cohlab.models.registry import model_type
    from cohlab.platform.cli import setup
    from cohlab.platform.search.grammar import single_values

    settings: TrainSettings = arguments.settings
    values = single_values(setup.model_values(settings.model, arguments))
    config = model_type(settings.model).config_type.from_values(values, "model.")
    resources = setup.resources_for(settings, alone=True)
    data = setup.Data.prepared(arguments)
    job = data.job(settings.model, config, settings)

    from cohlab.platform.cli.progress import epoch_watcher, progress
    from cohlab.platform.cli.summaries import show_final
    from cohlab.platform.tracking.final import finalize
    from cohlab.platform.tracking.tracker import Tracker

    with Tracker.session() as tracker, progress("epoch") as update:
        final = finalize(job, resources, data.settings, tracker.open_job, epoch_watcher(update))
    show_final(output, final, settings.folds, opens=final.run.id)


if __name__ == "__main__":
    main("train")
