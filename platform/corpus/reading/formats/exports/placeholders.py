"""Recognize what exports write in place of an abstract that they do not have."""

import re

_PLACEHOLDER = re.compile(
    r"\W*+(?:n/?a|nan|null|none|no abstract(?: is)?(?: available)?|(?:abstract )?(?:not |un)available)?\W*+",
    re.IGNORECASE,
)


def is_placeholder(text: str) -> bool:
    """Return whether `text` is blank, or only says that it is missing, as `NA` and `[No abstract available]` do."""
    return _PLACEHOLDER.fullmatch(text) is not None
