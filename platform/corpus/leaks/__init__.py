"""Find and remove position leaks: text that gives a sentence's position away almost by itself.

guard.py finds leaks in a sample of documents. planning.py turns them into a `Removal` (removal.py), which is stored
with a corpus and its models. sampling.py draws the samples.
"""

from cohlab.platform.corpus.leaks.guard import leak_warnings
from cohlab.platform.corpus.leaks.planning import find_removal, keeps_leaks
from cohlab.platform.corpus.leaks.removal import Removal
from cohlab.platform.corpus.leaks.sampling import Screened, Tap, check_prepared, source_removal, stored_leaks

__all__ = [
    "Removal",
    "Screened",
    "Tap",
    "check_prepared",
    "find_removal",
    "keeps_leaks",
    "leak_warnings",
    "source_removal",
    "stored_leaks",
]
