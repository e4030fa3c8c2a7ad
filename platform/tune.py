"""Search a model's hyperparameters on dev, then score the winner on test."""

from typing import TYPE_CHECKING

from cohlab.platform.cli.arguments import Arguments, Keys
from cohlab.platform.cli.main import main
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.search.settings import SearchSettings

if TYPE_CHECKING:
    from cohlab.platform.cli.output import Output

KEYS = Keys(SearchSettings, DataConfig, model="all")


def run(arguments: Arguments, output: "Output") -> None:
    from cohlab.platform.cli import setup

    settings: SearchSettings = arguments.settings
    space = setup.space_for(settings.model, arguments)
    resources = setup.resources_for(settings, alone=False)

    from cohlab.platform.cli.progress import progress, trial_watcher
    from cohlab.platform.cli.summaries import show_final, show_trials
    from cohlab.platform.runtime.cluster import keeping_ray
    from cohlab.platform.search.search import score_winner, search
    from cohlab.platform.tracking.tracker import Tracker

    with keeping_ray():
        data = setup.Data.prepared(arguments)
        template = data.job(settings.model, space.config(space.default()), settings)
        data.warn_of_small_dev(settings)
        if settings.dry_run:
            from cohlab.platform.cli.dry_run import Plan

            plan = Plan(resources)
            plan.add_search(template, space, settings)
            plan.show(output, settings.seconds, fills=settings.trials is None)
            return
        with Tracker.session() as tracker:
            with progress("trial") as update:
                found = search(template, space, settings, resources, tracker, trial_watcher(update), data=data.settings)
            final = score_winner(found, resources, data.settings)
    show_trials(output, found, final)
    show_final(output, final, settings.folds, opens=found.parent.id, study=found.study, trials=found.counts)


if __name__ == "__main__":
    main("tune")
