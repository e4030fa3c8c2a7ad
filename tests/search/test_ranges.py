"""A range leaves out its end, however its numbers round."""

import pytest

from cohlab.models.errors import UserError
from cohlab.platform.config.grammar import parse


@pytest.mark.parametrize("stop", range(2, 12))
def test_a_range_of_tenths_is_that_of_whole_numbers(stop):
    assert parse("x", f"range(0.1, {stop / 10}, 0.1)").values == tuple(tenths / 10 for tenths in range(1, stop))


def test_a_range_may_fall_or_stop_between_steps():
    assert parse("x", "range(0.4, 0.1, -0.1)").values == (0.4, 0.3, 0.2)
    assert parse("x", "range(0.1, 0.35, 0.1)").values == (0.1, 0.2, 0.3)


@pytest.mark.parametrize("text", ["range(0.1, 0.4, 0.0)", "range(0.1, inf, 0.1)", "range(0.4, 0.1, 0.1)"])
def test_a_range_without_an_end_or_a_value_is_refused(text):
    with pytest.raises(UserError):
        parse("x", text)
