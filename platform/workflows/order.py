"""The `order` command."""

from cohlab.platform.training.predictor import Ordering
from cohlab.platform.workflows.requests import Request
from cohlab.platform.workflows.results import Lines
from cohlab.platform.workflows.settings import InputSettings
from cohlab.platform.workflows.using import input_records, open_model


def order(request: Request[InputSettings]) -> Lines[Ordering]:
    _, model = open_model(request)
    return Lines(model.each_order(input_records(request)))
