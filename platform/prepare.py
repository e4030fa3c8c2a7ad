"""Turn a corpus into its cached, training-ready form."""

from typing import TYPE_CHECKING

from cohlab.models.config import Config
from cohlab.platform.cli.arguments import Arguments, Keys
from cohlab.platform.cli.main import main
from cohlab.platform.corpus.settings import DataConfig

if TYPE_CHECKING:
    from cohlab.platform.cli.output import Output

KEYS = Keys(Config, DataConfig)


def run(arguments: Arguments, output: "Output") -> None:
    from cohlab.platform.cli.corpus_summary import show_corpus
    from cohlab.platform.corpus.prepare import prepare

    prepared = prepare(DataConfig(**arguments.data))
    show_corpus(output, prepared.corpus, prepared.cached)
    output.json(prepared.corpus.manifest | {"cached": prepared.cached, "path": str(prepared.corpus.path)})


if __name__ == "__main__":
    main("prepare")
