"""Say where in a model's code something happened."""

import sysconfig
from collections.abc import Sequence
from pathlib import Path
from traceback import FrameSummary

from cohlab.models import errors

_MODELS = Path(errors.__file__).resolve().parent
_PLATFORM = Path(__file__).resolve().parents[1]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()


def place_of(frames: Sequence[FrameSummary]) -> str:
    """Name the innermost line of a model in a stack, and the library's function that it is in, if any."""
    if not frames:
        return "an unknown place"
    innermost = frames[-1]
    frame = next((frame for frame in reversed(frames) if _is_of_a_model(frame.filename)), innermost)
    place = f"{Path(frame.filename).name}, line {frame.lineno}, in {frame.name}"
    return place if frame is innermost else f"{place} (within {innermost.name} of {Path(innermost.filename).name})"


def _is_of_a_model(filename: str) -> bool:
    if filename.startswith("<"):  # as in <frozen importlib._bootstrap>
        return False
    path = Path(filename).resolve()
    if path.is_relative_to(_MODELS):
        return not path.is_relative_to(_MODELS / "loading")
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not (is_installed or path.is_relative_to(_PLATFORM) or path.is_relative_to(_STANDARD_LIBRARY))
