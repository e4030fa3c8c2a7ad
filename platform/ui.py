"""Open MLflow on the results."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cohlab.models.config import Config, option
from cohlab.platform.cli.arguments import Arguments, Keys
from cohlab.platform.cli.main import main

if TYPE_CHECKING:
    from cohlab.platform.cli.output import Output


@dataclass(frozen=True, kw_only=True)
class UiSettings(Config):
    run: str | None = option(None, "the run to link to")
    port: int = option(5000, "the port on 127.0.0.1", low=1, high=65535)


KEYS = Keys(UiSettings)


def run(arguments: Arguments, output: "Output") -> None:
    from cohlab.platform.tracking.server import user_interface

    with user_interface(arguments.settings.port, arguments.settings.run) as (url, wait):
        output.text(f"MLflow: {url}")
        output.json({"url": url})
        output.stream.flush()
        wait()


if __name__ == "__main__":
    main("ui")
