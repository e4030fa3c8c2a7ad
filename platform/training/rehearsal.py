"""Run a user's model on a few documents before it is trained, to find the files and the inputs that it needs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import torch

from cohlab.models.base import Lexicon, Model
from cohlab.models.config import Config
from cohlab.models.errors import UserError
from cohlab.models.loading import file_clues, plugins
from cohlab.models.loading.file_view import UntrackableFile
from cohlab.models.loading.model_files import Anchors, ModelFiles
from cohlab.models.loading.plugins import Plugin
from cohlab.models.parts import heartbeat
from cohlab.platform.corpus.documents import Documents
from cohlab.platform.corpus.prepared_corpus import Corpus
from cohlab.platform.evaluation.batches import for_training
from cohlab.platform.store.file_copies import keep
from cohlab.platform.training.driver_watch import run_on_driver

DOCUMENTS_TO_FIT = 256  # a closed form or EM may fail on fewer
DOCUMENTS_TO_SCORE = 4


def files_opened(plugin: Plugin, config: Config, corpus: Corpus, lexicon: Callable[[], Lexicon]) -> ModelFiles:
    """Return the files that the model reads with this config, and keep a copy of each.

    Training refuses any other file, so one that this pass misses never makes a stale result.
    """
    if plugin.mode == "stored":
        return plugin.files
    key = (plugin, tuple(config.values().items()), corpus.fingerprint, Anchors.now(plugin.path.parent))
    if key not in plugins.rehearsed:
        find_files = partial(_find_files, plugin, config, corpus, lexicon)
        plugins.rehearsed[key] = run_on_driver(plugin, config, corpus, "files", find_files)
    for file in plugins.rehearsed[key].opened:
        keep(file)
    return plugins.rehearsed[key]


def _find_files(plugin: Plugin, config: Config, corpus: Corpus, lexicon: Callable[[], Lexicon]) -> ModelFiles:
    named = file_clues.named_paths(plugin.sources, config.values().values())
    opened_on_import = plugins.with_files_so_far(plugin).files
    if not (named or plugin.files or opened_on_import or file_clues.mentions_files(plugin.sources)):
        return ModelFiles()
    train = corpus.split("train")
    with redirect_stdout(StringIO()), plugins.rehearsing(plugin, config) as (kind, view):
        for settings in dict.fromkeys([config.with_default_decoding(), config]):  # early stopping uses the first
            with _collecting([]):
                _exercise(kind(kind.config_type(**settings.values()), lexicon()), train)
        files = view.record()
    pinned = {Path(name).absolute() for name in kind.downloads(config)}
    file_clues.refuse_unseen_reads(plugin.sources, named - pinned, files)
    return files


def check_without_vectors(model: Model[Any], corpus: Corpus) -> None:
    """Refuse a model that fails because the corpus has no sentence vectors. One that does without them may train."""
    with redirect_stdout(StringIO()):
        errors = _exercise(model, corpus.split("train"))
    for error in errors:
        used_none = isinstance(error, AttributeError | TypeError) and "None" in str(error)
        if used_none or isinstance(error, AssertionError):
            raise UserError(
                f"{type(model).__name__} reads sentence vectors, and {corpus.name} has none. "
                "Add data.sentence_vectors=mean, or name a Hugging Face encoder there."
            ) from error


def _exercise(model: Model[Any], train: Documents) -> list[BaseException]:
    """Call each method that training and prediction call. Returns the errors that they raised."""
    reads = model.reads(model.config)
    errors: list[BaseException] = []
    batch, gold = for_training(train[:DOCUMENTS_TO_SCORE], reads, 0, 0)
    with _collecting(errors):
        if model.fitting == "direct":
            model.fit(lambda: iter([for_training(train[:DOCUMENTS_TO_FIT], reads, 0, 0)]))
        elif model.fitting == "gradient":
            model.step_sizes()
            model.pace(0.5)
            model.train()(batch, gold)
    with torch.no_grad(), _collecting(errors):
        encoded = model.eval().encode(batch)
        with _collecting(errors):
            model.score(batch, encoded, gold[:, None])
        model.order(batch, encoded)
        model.extension(batch, encoded)
    return errors


@contextmanager
def _collecting(errors: list[BaseException]) -> Iterator[None]:
    """Note an error and go on. Training reports a real fault, and this one may come from there being few documents."""
    heartbeat.beat()
    try:
        yield
    except UntrackableFile:
        raise
    except (Exception, SystemExit) as error:
        errors.append(error)
