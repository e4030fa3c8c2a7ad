"""Use a trained model from Python; docs/using.md has examples."""

from cohlab.platform.evaluation.report import report
from cohlab.platform.tracking.saved_models import load
from cohlab.platform.training.predictor import Ordering, Predictor, Score

__all__ = ["Ordering", "Predictor", "Score", "load", "report"]
