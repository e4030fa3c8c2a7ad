"""Context is Key, IV-D: an LSTM's last state over a sentence is regressed onto its place."""

from dataclasses import dataclass

from cohlab.models.parts.encoders import EncoderName
from cohlab.models.parts.regression import SentenceRegressor, SentenceRegressorConfig


@dataclass(frozen=True, kw_only=True)
class LstmConfig(SentenceRegressorConfig):
    """The settings of `lstm`."""

    encoder: EncoderName = "lstm"
    epochs: int = 8


class LstmRegressor(SentenceRegressor[LstmConfig]):
    """Predicts a sentence's position from an LSTM over its words."""

    config_type = LstmConfig
