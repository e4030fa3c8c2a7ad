"""Refuse a job on judged texts that could learn nothing from them, or measure nothing on them."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch

from cohlab.models.base import Model
from cohlab.models.errors import UserError
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.corpus.records import Split
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.evaluation.metrics import Results, document_columns
from cohlab.platform.stats.spearman import varies


def check_judged_corpus(model: Model[Any], corpus: Corpus, metric: str) -> None:
    """Raise a `UserError` unless dev and test give the metric, and the untrained `model` can be trained on train."""
    for split in ("dev", "test"):
        check_measurable(corpus, split, metric)
        if model.judges_only_order and corpus.split(split).sizes.max() == 1:
            raise UserError(
                f"This model judges only order, and each {split} text of {corpus.name} is one sentence. "
                "Use one that reads single sentences too, such as lm or contrastive."
            )
    takes_no_steps = model.fitting == "none" or getattr(model.config, "epochs", None) == 0
    if corpus.trains_on_other_texts or takes_no_steps:
        return
    if model.fitting != "gradient" or model.base or not _scores_carry_gradients(model, corpus):
        raise UserError(
            f"This model learns only from texts in their true order, and {corpus.name} has {corpus.judgements}. "
            f"Name a corpus for it to learn from, as data.train=lee; the {corpus.judgements} then choose and score it."
        )


def check_measurable(corpus: Corpus, split: Split, metric: str) -> None:
    """Raise a `UserError` if a split has no two texts that can be compared and were judged differently."""
    text = corpus.text(split)
    rows = np.arange(len(text))
    if len(text):
        results = Results(pa.table(document_columns(text, rows, rows % 2) | {"score": np.zeros(len(text))}))
        _, counts_for = results.ratio(metric)
        if counts_for.any() and (metric != "spearman" or varies(results.column("rating"))):
            return
    raise UserError(
        f"The {split} split of {corpus.name} has no two texts that were judged differently and can be compared, "
        "so it measures nothing. Give more texts, or with group= a column whose groups hold several."
    )


def _scores_carry_gradients(model: Model[Any], corpus: Corpus) -> bool:
    train = corpus.split("train")
    shortest = np.argsort(np.where(train.sizes > 1, train.sizes, np.inf), kind="stable")[:1]
    batch, given = for_training(train[shortest], model.reads(model.config), seed=0, step=0)
    with torch.enable_grad():
        return model.preference_loss(batch, given, torch.zeros(1, 2, dtype=torch.int64)).total.requires_grad
