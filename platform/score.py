"""Score how coherent each text is as given."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from cohlab.platform.cli.arguments import Arguments, Keys
from cohlab.platform.cli.main import main
from cohlab.platform.cli.prediction import InputSettings, predictor, records
from cohlab.platform.corpus.settings import ReadConfig

if TYPE_CHECKING:
    from cohlab.platform.cli.output import Output

KEYS = Keys(InputSettings, ReadConfig, model="decoding")


def run(arguments: Arguments, output: "Output") -> None:
    for each in predictor(arguments).each_score(records(arguments.settings.input, ReadConfig(**arguments.data))):
        output.json(asdict(each))
        output.text(f"{each.id}\t{'-' if each.score is None else round(each.score, 4)}")


if __name__ == "__main__":
    main("score")
