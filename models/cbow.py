"""Context is Key, IV-B: the mean of a sentence's word vectors is regressed onto its place."""

from dataclasses import dataclass

from cohlab.models.parts.encoders import EncoderName
from cohlab.models.parts.regression import SentenceRegressor, SentenceRegressorConfig


@dataclass(frozen=True, kw_only=True)
class CbowConfig(SentenceRegressorConfig):
    """The settings of `cbow`."""

    encoder: EncoderName = "cbow"
    hidden_size: int = 256
    epochs: int = 12


class CbowRegressor(SentenceRegressor[CbowConfig]):
    """Predicts a sentence's position from the mean of its word vectors."""

    config_type = CbowConfig
