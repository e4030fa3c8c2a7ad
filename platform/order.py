"""Put the sentences of each text in order."""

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
    for each in predictor(arguments).each_order(records(arguments.settings.input, ReadConfig(**arguments.data))):
        output.json(asdict(each))
        output.text("\n".join([f"# {each.id}", *each.sentences, ""]))


if __name__ == "__main__":
    main("order")
