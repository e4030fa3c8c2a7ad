"""List what is stored, with sizes, or remove some of it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from cohlab.models.config import Config, option
from cohlab.platform.cli.arguments import Arguments, Keys
from cohlab.platform.cli.main import main

if TYPE_CHECKING:
    from cohlab.platform.cli.output import Output


@dataclass(frozen=True, kw_only=True)
class StoredSettings(Config):
    kind: Literal["studies", "runs", "corpora", "tokenized", "inputs", "outbox"] | None = option(
        None, "list all of one kind; by default the largest of each"
    )
    remove: str | None = option(None, "names as listed, or patterns such as runs/*, with commas between")
    dry_run: bool = option(False, "list what remove= names; remove nothing")
    force: bool = option(False, "disregard the studies of other homes and databases, such as a cluster's that is gone")


KEYS = Keys(StoredSettings)


def run(arguments: Arguments, output: "Output") -> None:
    from cohlab.platform.cli import storing
    from cohlab.platform.cli.stored_items import stored_items

    settings: StoredSettings = arguments.settings
    items = stored_items(settings.force)
    if settings.kind:
        items = [each for each in items if each.kind == settings.kind]
    if settings.remove is None:
        storing.show(output, items, every=settings.kind is not None)
    elif settings.dry_run:
        storing.show(output, storing.named(items, settings.remove), every=True)
    else:
        storing.remove(output, storing.named(items, settings.remove))


if __name__ == "__main__":
    main("stored")
