"""Run a step on each block of tokens that the first stage stored: on Ray Data, or in this process."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import pyarrow as pa

from cohlab.platform.corpus.stages.cluster import Cluster
from cohlab.platform.corpus.stages.tokenized_input import Mask, TokenizedInput

Result = TypeVar("Result")


class TokenBlock(NamedTuple):
    """A block as it is stored. The step picks out the chosen documents, which saves the driver that work."""

    documents: pa.Array  # each a list of sentences, each a list of indices into `words`
    chosen: Mask
    words: pa.Array

    def chosen_documents(self) -> pa.Array:
        """Return the tokens of the chosen documents."""
        return self.documents.filter(self.chosen)


def map_blocks(
    step: Callable[[TokenBlock], Result], tokenized: TokenizedInput, chosen: Mask, cluster: Cluster | None
) -> Iterator[Result]:
    """Yield the step's result for each block that has a chosen document, in reading order.

    With a `cluster`, the steps run on Ray Data, and the caller has a `data_session` open.
    """
    blocks = (TokenBlock(batch["tokens"], mask, words) for batch, mask, words in tokenized.whole_blocks(chosen))
    if not cluster:
        return map(step, blocks)
    from cohlab.platform.corpus.stages.ray_data import map_in_order

    return map_in_order(step, blocks)
