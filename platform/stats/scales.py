"""The range of a metric, and the size of a difference that does not matter."""

from dataclasses import dataclass

DEFAULT_WITHIN = 0.01  # a difference that is surely smaller than this is negligible


@dataclass(frozen=True)
class Scale:
    """The values that one document can have."""

    low: float
    high: float
    # How far from the mean a kind of document that the sample missed is assumed to lie. For a rate, 1 is the whole
    # range; for Kendall's tau it is the distance from a perfect order to a random one.
    surprise: float = 1.0

    def of_contrast(self, weights: list[float]) -> "Scale":
        """Return the scale of a weighted sum of scores. The weights of a difference are 1 and -1."""
        ends = [sorted([weight * self.low, weight * self.high]) for weight in weights]
        return Scale(sum(low for low, _ in ends), sum(high for _, high in ends), self.surprise)


RATE = Scale(0.0, 1.0)
CORRELATION = Scale(-1.0, 1.0)
