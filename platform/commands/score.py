"""The `score` command."""

from cohlab.platform.config.command_settings import InputSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.reports.results import Lines
from cohlab.platform.trained.using import input_records, open_model
from cohlab.platform.training.predictor import Score


def score(request: Request[InputSettings]) -> Lines[Score]:
    _, model = open_model(request)
    return Lines(model.each_score(input_records(request)))
