"""A winner at an end of its range."""

import pytest
import toy

from cohlab.platform.config.grammar import Choice, Interval
from cohlab.platform.search.edges import edges
from cohlab.platform.search.space import Space


@pytest.mark.parametrize(
    ("field", "sweep", "value", "end"),
    [
        ("dropout", Interval(0, 0.5), 0.49, "upper"),
        ("dropout", Interval(0, 0.5), 0.4, None),
        ("dropout", Interval(0, 0.5), 0.0, None),  # it cannot be lower
        ("dropout", Interval(0.1, 0.5), 0.1, "lower"),
        ("learning_rate", Interval(1e-4, 1e-1, True), 1.2e-4, "lower"),
        ("learning_rate", Interval(1e-4, 1e-1, True), 1e-3, None),
        ("hidden_size", Choice((16, 32, 8)), 32, "upper"),
        ("hidden_size", Choice((16, 32, 8)), 16, None),
        ("hidden_size", Choice((8, 16)), 16, None),
        ("layers", Interval(1, 2), 2, None),
        ("optimizer", Choice(("sgd", "adam")), "sgd", None),
    ],
)
def test_only_an_end_that_could_be_moved_is_named(field, sweep, value, end):
    space = Space.build(toy.config("cbow"), "tau", {}, {field: sweep})
    assert [edge.end for edge in edges(space, {field: value})] == ([end] if end else [])
    assert edges(space, {}) == []  # the field's `when` does not hold


def test_the_message_names_the_value_and_the_range():
    space = Space.build(toy.config("cbow"), "tau", {}, {"dropout": Interval(0, 0.5)})
    (edge,) = edges(space, {"dropout": 0.49123})
    assert "model.dropout=0.491 lies at the upper end of its range, 0 to 0.5." in edge.message
