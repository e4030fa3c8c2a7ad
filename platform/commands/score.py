"""The `score` command."""

from cohlab.platform.config.command_settings import ScoreSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.corpus.settings import ReadConfig
from cohlab.platform.execution.exits import refusing_exit_in
from cohlab.platform.reports.results import Lines
from cohlab.platform.trained.predictor import Score
from cohlab.platform.trained.texts import read_texts
from cohlab.platform.trained.trained_model import TrainedModel


def score(request: Request[ScoreSettings]) -> Lines[Score]:
    """Score how coherent each text is as given, and with `by=sentence` how well each sentence fits."""
    model = TrainedModel.load(request)
    texts = read_texts(request.settings.input, ReadConfig.within(request.data))
    scores = model.score_by_sentence(texts) if request.settings.by == "sentence" else model.score(texts)
    return Lines(refusing_exit_in(scores))  # printed as they come, so the input may be larger than memory
