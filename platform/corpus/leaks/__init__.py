"""Find and remove position leaks: text that gives a sentence's position away almost by itself.

guard.py finds leaks in a sample of documents, with the tests in numbering.py, places.py and labels.py. Each leak comes
with the rules (rules.py) that remove it, most of them chosen in remedies.py. planning.py collects rules until no leak
is left, as a `Removal` (removal.py), which is stored with a corpus and its models. sampling.py draws the samples.
"""

from cohlab.platform.corpus.leaks.guard import leak_warnings
from cohlab.platform.corpus.leaks.planning import find_removal, keeps_leaks
from cohlab.platform.corpus.leaks.removal import Removal
from cohlab.platform.corpus.leaks.samples import Screened, check_prepared, stored_leaks

__all__ = [
    "Removal",
    "Screened",
    "check_prepared",
    "find_removal",
    "keeps_leaks",
    "leak_warnings",
    "stored_leaks",
]
