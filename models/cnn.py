"""Context is Key, IV-C: a max-pooled convolution over a sentence is regressed onto its place."""

from dataclasses import dataclass

from cohlab.models.parts.encoders import EncoderName
from cohlab.models.parts.regression import SentenceRegressor, SentenceRegressorConfig


@dataclass(frozen=True, kw_only=True)
class CnnConfig(SentenceRegressorConfig):
    """The settings of `cnn`."""

    encoder: EncoderName = "cnn"
    epochs: int = 8


class CnnRegressor(SentenceRegressor[CnnConfig]):
    """Predicts a sentence's position from a convolution over its words."""

    config_type = CnnConfig
