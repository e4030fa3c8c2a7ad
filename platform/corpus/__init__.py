"""Read, split, tokenize, embed and store a corpus."""

import cohlab.platform.store  # noqa: F401
