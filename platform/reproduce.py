"""Run every row of a paper's table, and show the published scores beside ours."""

from typing import TYPE_CHECKING

from cohlab.platform.cli.arguments import Arguments, Keys
from cohlab.platform.cli.main import main
from cohlab.platform.corpus.settings import DataConfig
from cohlab.platform.reproduction.settings import ReproductionSettings

if TYPE_CHECKING:
    from cohlab.platform.cli.output import Output

KEYS = Keys(ReproductionSettings, DataConfig)


def run(arguments: Arguments, output: "Output") -> None:
    from cohlab.platform.cli.reproducing import run_reproduction

    run_reproduction(arguments, output)


if __name__ == "__main__":
    main("reproduce")
