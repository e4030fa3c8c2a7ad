"""How trials rank against their costs."""

from cohlab.platform.search.records import Goal, TrialRecord


def test_the_front_holds_the_best_at_each_cost():
    points = [(0.5, 1), (0.7, 3), (0.6, 3), (0.7, 4), (0.4, 2), (0.9, 9)]
    trials = [
        TrialRecord(n, {}, "complete", metrics={"tau": score}, cost=cost) for n, (score, cost) in enumerate(points)
    ]
    assert [each.number for each in Goal("tau", "order_ms").front(trials)] == [0, 1, 5]
    assert [each.number for each in Goal("tau", "order_ms", 4).front(trials)] == [0, 1]
