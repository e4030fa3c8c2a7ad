"""The `order` command."""

from cohlab.platform.config.command_settings import InputSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.execution.exits import refusing_exit_in
from cohlab.platform.reports.results import Lines
from cohlab.platform.trained.predictor import Ordering
from cohlab.platform.trained.texts import read_texts
from cohlab.platform.trained.trained_model import TrainedModel


def order(request: Request[InputSettings]) -> Lines[Ordering]:
    """Put the sentences of each text in order."""
    model = TrainedModel.load(request)
    texts = read_texts(request.settings.input, ReadConfig.within(request.data))
    return Lines(refusing_exit_in(model.order(texts)))  # printed as they come, so the input may be larger than memory
