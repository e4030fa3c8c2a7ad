"""The file `home.json`, which holds the home's format version and every folder that the home has been in."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cohlab.platform.store.storage import home, read_json, write_json

MARKER = "home.json"
_UNREADABLE = (FileNotFoundError, ValueError, LookupError, TypeError)


def recorded_format() -> int | None:
    """Return the home's format version, or None if the marker is missing or damaged."""
    with suppress(*_UNREADABLE):
        return int(read_json(home() / MARKER)["format"])
    return None


def recorded_places() -> list[Path]:
    """Return the folders that the home has been in. The last is the one that its MLflow database points to."""
    with suppress(*_UNREADABLE):
        return [Path(place) for place in read_json(home() / MARKER)["places"]]
    return []


def write_marker(format_version: int, places: Iterable[Path], arrived: bool = False) -> None:
    """Write the marker. The present folder is listed last only once the home has `arrived`: all is in order there."""
    former = [place for place in places if place != home()]
    listed = [*former, home()] if arrived else [home(), *former]
    write_json(home() / MARKER, {"format": format_version, "places": [str(place) for place in listed]})
