"""Read, split, tokenize, embed and store a corpus."""

import cohlab.platform.runtime  # noqa: F401
