"""What an experiment of a given size can detect."""

import numpy as np

from cohlab.platform.stats.intervals import ALPHA


def seeds_for_significance(comparisons: int) -> int:
    """The fewest seeds whose signs alone, all agreeing, would be significant."""
    return int(np.ceil(np.log2(2 * comparisons / ALPHA)))
