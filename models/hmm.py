"""The syntax HMM (Louis and Nenkova 2012): a sentence is a bag of grammar productions, drawn given its state."""

from typing import ClassVar

from cohlab.models.base import Examples, Lexicon
from cohlab.models.batch import Batch
from cohlab.models.parts.documentwise import DocumentwiseModel, sample
from cohlab.models.parts.markov import Chain, MarkovConfig, Text, Trellis, production_events, texts


class Hmm(DocumentwiseModel[MarkovConfig]):
    """Scores an order by its likelihood under an HMM whose states are kinds of syntax."""

    config_type = MarkovConfig
    fitting = "direct"
    uses_gpu = False
    substitutes: ClassVar[str] = "productions of a dependency tree for those of a constituency tree"

    def __init__(self, config: MarkovConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.chain = Chain(config.states, config.smoothing, config)

    def fit(self, examples: Examples) -> None:
        """Fit the chain to a sample of documents in their true order."""
        documents: list[Text] = []
        for batch, batch_orders in sample(examples):
            for shuffled, orders in zip(texts(batch, production_events(batch)), batch_orders, strict=True):
                documents.append([shuffled[sentence] for sentence in orders[0]])
        self.chain.fit(documents, seed=int(batch.seeds[0]))

    def encode(self, batch: Batch) -> list[Trellis]:
        """Return each document's trellis."""
        return self.chain.trellises(texts(batch, production_events(batch)))
