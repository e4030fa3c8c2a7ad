"""What a model relies on, found by changing its input. docs/explain.md defines each figure."""

import cohlab.platform.store  # noqa: F401
