"""The `order` command."""

from cohlab.platform.config.command_settings import InputSettings
from cohlab.platform.config.requests import Request
from cohlab.platform.reports.results import Lines
from cohlab.platform.trained.using import input_records, open_model
from cohlab.platform.training.predictor import Ordering


def order(request: Request[InputSettings]) -> Lines[Ordering]:
    _, model = open_model(request)
    return Lines(model.each_order(input_records(request)))
