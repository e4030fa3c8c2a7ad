"""The `score` command."""

from cohlab.platform.training.predictor import Score
from cohlab.platform.workflows.requests import Request
from cohlab.platform.workflows.results import Lines
from cohlab.platform.workflows.settings import InputSettings
from cohlab.platform.workflows.using import input_records, open_model


def score(request: Request[InputSettings]) -> Lines[Score]:
    _, model = open_model(request)
    return Lines(model.each_score(input_records(request)))
