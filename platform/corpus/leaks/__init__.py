"""Find what gives a sentence's position away almost by itself, in a bounded sample of documents."""

from cohlab.platform.corpus.leaks.guard import leak_warnings
from cohlab.platform.corpus.leaks.sampling import Tap, stored_leaks

__all__ = ["Tap", "leak_warnings", "stored_leaks"]
