"""Find which parts of a model matter, by how much, and how sure that is."""

from typing import TYPE_CHECKING

from cohlab.platform.ablation.settings import AblationSettings
from cohlab.platform.cli.arguments import Arguments, Keys
from cohlab.platform.cli.main import main
from cohlab.platform.corpus.settings import DataConfig

if TYPE_CHECKING:
    from cohlab.platform.cli.output import Output

KEYS = Keys(AblationSettings, DataConfig, model="all")


def run(arguments: Arguments, output: "Output") -> None:
    from cohlab.platform.cli.ablating import run_ablation

    run_ablation(arguments, output)


if __name__ == "__main__":
    main("ablate")
