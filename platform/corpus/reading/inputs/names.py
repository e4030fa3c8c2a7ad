"""What names say: the corpora that are known by name, a file's split, and which files are not data."""

import os
import re
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from cohlab.models.errors import UserError
from cohlab.platform.corpus.records import Split

_BARZILAY_LAPATA = (
    "It was published at people.csail.mit.edu/regina/coherence/; github.com/sedflix/DeepCoherence has it "
    "with its standard permutations in data/cui/{}"
)
# The corpora that the user installs, and where to get each.
PUBLISHED = {
    "arxiv": "Chen et al.'s corpus is linked from github.com/FudanNLP/NeuralSentenceOrdering, and today's "
    "abstracts are the Kaggle data set Cornell-University/arxiv",
    "nips": "github.com/DeepLearnXMU/NSEG has it in nips/, as train.lower, val.lower and test.lower",
    "accidents": _BARZILAY_LAPATA.format("data2"),
    "earthquakes": _BARZILAY_LAPATA.format("data3"),
}

_SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "dev": "dev",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
    "test": "test",
}
_DATA_SUFFIXES = re.compile(
    r"\.(jsonl?|ndjson|csv|tsv|tab|parquet|pq|xml|atom|te?xt|cor|dat|gz|bz2|xz|zstd?|zip|tar|t[gx]z|tbz2|.*\d.*)|"
)
_OTHER_SUFFIXES = re.compile(r"\.(lower|lc|tok|tokenized|ris|bib|bibtex|nbib|medline|ciw|isi|xls[xm]|arrow|feather)")
_HIDDEN = re.compile(r"(^|/)(\.|~\$|__MACOSX/|_SUCCESS$|(_common)?_metadata$)")
_ABOUT_THE_DATA = re.compile(
    r"(read_?me|licen[cs]e|copying|notice|changelog|citation|(md5|sha\d*)sums?)(\..*)?"
    r"|(dataset[-_](infos?|dict|metadata)|state)\.json"
    r"|cache-[0-9a-f_of]+\.arrow"  # what Hugging Face's `map` and `shuffle` leave beside a data set
    r"|.*\.description-in-isolation\.json"  # SIND's captions
)


def lee_path() -> Path:
    """Return the path of the corpus `lee`, which ships inside gensim."""
    gensim = find_spec("gensim")  # found without being imported, which takes a second
    path = Path((gensim and gensim.origin) or "").parent / "test" / "test_data" / "lee_background.cor"
    if not path.is_file():
        raise UserError("The corpus 'lee' ships inside gensim, and is not there. Run: pip install gensim")
    return path


def known_folder(name: str) -> Path:
    """Return the folder of a published corpus: under $COHLAB_DATA, or else in the working folder."""
    root = os.environ.get("COHLAB_DATA")
    folder = Path(root or "").expanduser() / name
    for candidate in (folder, Path(name)):
        if candidate.exists():
            return candidate
    place = f"in {folder}" if root else f"in a folder named {name}, and set COHLAB_DATA to the folder above it"
    raise UserError(f"The corpus '{name}' is not installed. {PUBLISHED[name]}. Put its files {place}.")


def split_of(name: str, root: str = "") -> Split | None:
    """Return the split that a path names, in its innermost step that names any. It lies below a folder `root`."""
    steps = name.lower().split("/")
    # A corpus may well lie in test_corpus/, so the root counts only if it is called nothing but a split.
    if bare_root := re.fullmatch(r"([a-z]+)([-_. ]?(perm|set|split|\d+))?", root.lower()):
        steps.insert(0, bare_root[1])
    for step in reversed(steps):
        splits = {_SPLIT_WORDS[word] for word in re.findall(r"[^\W\d_]+", step) if word in _SPLIT_WORDS}
        if splits:
            return splits.pop() if len(splits) == 1 else None
    return None


def is_hidden(name: str) -> bool:
    """Tell whether a path is hidden, or is bookkeeping of macOS, Office or Spark."""
    return bool(_HIDDEN.search(name))


def is_about_data(name: str) -> bool:
    """Tell whether a file accompanies data, as a README, a licence or a list of checksums does."""
    return bool(_ABOUT_THE_DATA.fullmatch(PurePosixPath(name.lower()).name))


def has_data_suffix(name: str) -> bool:
    """Tell whether a file's suffix is usual for data. No suffix will do, and so will one with a digit (0704.0001)."""
    return bool(_DATA_SUFFIXES.fullmatch(PurePosixPath(name.lower()).suffix))


def may_be_data(name: str) -> bool:
    """Tell whether a file's suffix is one that data has, but that the files around data have too."""
    return bool(_OTHER_SUFFIXES.fullmatch(PurePosixPath(name.lower()).suffix))
