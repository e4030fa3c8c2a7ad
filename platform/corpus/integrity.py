"""The files that a prepared corpus and the tokens of an input must have."""

from pathlib import Path

from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.store.damage import Damaged, Flaw, flaws, reading
from cohlab.platform.store.storage import Location, entries, read_json

MANIFEST = "manifest.json"
INITIAL, INHERITED = "initial.pt", "inherited.npy"  # see adapted.py
FORMAT = 1


def warnings_file(corpus: Path) -> Path:
    """Where the warnings of a corpus are, if it was prepared before manifests held them."""
    return corpus.parent / ".warnings" / f"{corpus.name}.json"


def corpus_flaws(folder: Location) -> list[Flaw]:
    """A corpus of another format has none that can be told."""
    try:
        with reading(folder / MANIFEST, ""):
            manifest = read_json(folder / MANIFEST)
    except Damaged:
        return [Flaw(folder / MANIFEST, missing=not (folder / MANIFEST).exists())]
    if not isinstance(manifest, dict) or "format" not in manifest:
        return [Flaw(folder / MANIFEST, missing=False)]
    if manifest["format"] != FORMAT:
        return []
    kinds = ["text.arrow", "tokens.arrow"]
    kinds += ["vectors.npy"] if manifest["featurizer"].get("sentence_vectors") else []
    kinds += ["parses.arrow"] if manifest["featurizer"].get("parser") else []
    whole = ["vocabulary.json", "embeddings.npy", *([INITIAL, INHERITED] if "lineage" in manifest else [])]
    return _flaws(folder, *whole, *(f"{split}.{kind}" for split in SPLITS for kind in kinds))


def tokens_flaws(folder: Location) -> list[Flaw]:
    return _flaws(folder, "documents.arrow", "words.arrow", "index.npz", "report.json")


def _flaws(folder: Location, *needed: str) -> list[Flaw]:
    """A hidden file is another program's: macOS puts a `._NAME` beside each file that it copies."""
    others = (each.name for each in entries(folder) if not each.name.startswith("."))
    return flaws(folder, dict.fromkeys([*needed, *others]))
