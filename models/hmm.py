"""The syntax HMM (Louis and Nenkova 2012): a sentence is a bag of grammar productions, drawn given its state."""

from typing import ClassVar

from cohlab.models.base import Examples, Lexicon
from cohlab.models.batch import Batch
from cohlab.models.parts.documentwise import DocumentwiseModel, sample
from cohlab.models.parts.markov import Chain, MarkovConfig, Text, Trellis, production_events, texts


class Hmm(DocumentwiseModel[MarkovConfig]):
    config_type = MarkovConfig
    fitting = "direct"
    substitutes: ClassVar[str] = "productions of a dependency tree for those of a constituency tree"

    def __init__(self, config: MarkovConfig, lexicon: Lexicon) -> None:
        super().__init__(config, lexicon)
        self.chain = Chain(config.states, config.smoothing, config)

    def fit(self, examples: Examples) -> None:
        documents: list[Text] = []
        for batch, orders in sample(examples):
            each = zip(texts(batch, production_events(batch)), orders, strict=True)
            documents += [[text[at] for at in own[0]] for text, own in each]
        self.chain.fit(documents, seed=int(batch.seeds[0]))

    def encode(self, batch: Batch) -> list[Trellis]:
        return self.chain.trellises(texts(batch, production_events(batch)))
