"""Find and remove position leaks: text that gives a sentence's position away almost by itself.

guard.py finds leaks in a sample of documents, with the tests in numbering.py, places.py and labels.py. Each leak comes
with the rules (rules.py) that remove it, most of them chosen in remedies.py. removal.py collects rules until no leak
is left, as a `Removal`, which is stored with a corpus and its models. samples.py draws the samples.

A cue (cues.py) is a word, affix or sign that the guard tries. It is a leak if it keeps to one place in nearly all
documents that have it; evidence.py holds the thresholds, and versions.py the exception for retellings of one text.
"""

from cohlab.platform.corpus.leaks.guard import leak_warnings
from cohlab.platform.corpus.leaks.removal import Removal, find_removal, keeps_leaks
from cohlab.platform.corpus.leaks.samples import Screened, check_prepared

__all__ = [
    "Removal",
    "Screened",
    "check_prepared",
    "find_removal",
    "keeps_leaks",
    "leak_warnings",
]
