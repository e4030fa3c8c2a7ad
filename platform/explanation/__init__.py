"""What a model relies on, found by changing its input. docs/using.md defines each figure."""

import cohlab.platform.store  # noqa: F401
