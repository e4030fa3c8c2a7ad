"""The files that a prepared corpus and a tokenized input must have, and the check that they are whole."""

from cohlab.platform.corpus.records import SPLITS
from cohlab.platform.store.damage import Damaged, Flaw, flaws, reading
from cohlab.platform.store.storage import Location, entries, read_json

FORMAT = 1
MANIFEST = "manifest.json"
# Only in a corpus that was adapted for fine-tuning (adaptation.py):
INITIAL = "initial.pt"  # the starting model's weights
INHERITED = "inherited.npy"  # the hashes of what it was trained on
INHERITED_DEV = "inherited_dev.npy"  # the hashes of its dev documents; optional


def corpus_flaws(folder: Location) -> list[Flaw]:
    """Return a corpus's missing or damaged files. A corpus of an unknown format cannot be checked, and has none."""
    try:
        with reading(folder / MANIFEST, ""):
            manifest = read_json(folder / MANIFEST)
    except Damaged:
        return [Flaw(folder / MANIFEST, missing=not (folder / MANIFEST).exists())]
    if not isinstance(manifest, dict) or "format" not in manifest:
        return [Flaw(folder / MANIFEST, missing=False)]
    if manifest["format"] != FORMAT:
        return []

    needed = ["vocabulary.json", "embeddings.npy"]
    if "lineage" in manifest:
        needed += [INITIAL, INHERITED]
    for split in SPLITS:
        needed += [f"{split}.text.arrow", f"{split}.tokens.arrow"]
        if manifest["featurizer"].get("sentence_vectors"):
            needed.append(f"{split}.vectors.npy")
        if manifest["featurizer"].get("parser"):
            needed.append(f"{split}.parses.arrow")
    return _folder_flaws(folder, needed)


def tokens_flaws(folder: Location) -> list[Flaw]:
    """Return the missing or damaged files of a tokenized input."""
    return _folder_flaws(folder, ["documents.arrow", "words.arrow", "index.npz", "report.json"])


def _folder_flaws(folder: Location, needed: list[str]) -> list[Flaw]:
    """Check the needed files and any others. Hidden ones are not cohlab's: macOS adds a `._NAME` to what it copies."""
    present = [file.name for file in entries(folder) if not file.name.startswith(".")]
    return flaws(folder, dict.fromkeys([*needed, *present]))
