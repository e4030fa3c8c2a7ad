"""Everything that commands store, each with what keeps it from being removed and the way to remove it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cohlab.platform.corpus.integrity import corpus_flaws, tokens_flaws
from cohlab.platform.corpus.shared_storage import StoredCorpus, discard, remove_corpus, stored_corpora
from cohlab.platform.search import database
from cohlab.platform.search.stored_study import latest_trials
from cohlab.platform.store.damage import Damaged, Flaw, broken_seal, flaws
from cohlab.platform.store.databases import MLFLOW, checked_revision
from cohlab.platform.store.relocation import ARTIFACTS
from cohlab.platform.store.storage import entries, home, storage
from cohlab.platform.store.usage import unless_used
from cohlab.platform.tracking import database as mlflow_database
from cohlab.platform.training import inventory
from cohlab.platform.training.inventory import StoredOutcome

RUNNING = "a running command"
ELSEWHERE = "a study of another home or database (force=true disregards it)"


@dataclass(frozen=True)
class Item:
    name: str  # its kind, a slash, and the rest
    size: int | None  # bytes; unknown for a study in PostgreSQL
    about: str
    delete: Callable[[], bool]  # False if it turns out to be in use
    marks: Sequence[str | Path] = ()  # what commands that read it give to `usage.use`
    keepers: Callable[[], list[str]] = list  # the stored things that need it, asked anew each time

    @property
    def kind(self) -> str:
        return self.name.partition("/")[0]

    @property
    def damaged(self) -> bool:
        return self.about.startswith("damaged (")

    def users(self, then: Callable[[], bool] = lambda: True) -> list[str]:
        """What uses it. If nothing does, `then` is called, and no command can begin to use it meanwhile."""
        with ExitStack() as stack:
            if not all(stack.enter_context(unless_used(each)) for each in self.marks):
                return [RUNNING]
            return self.keepers() or ([] if then() else [RUNNING])

    def remove(self) -> list[str]:
        """Remove it, or else return what uses it."""
        return self.users(self.delete)


def stored_items(force: bool = False) -> list[Item]:
    """In an order in which they can be removed: each before those that it needs.

    With `force`, only the studies that are listed keep a run.
    """
    runs = inventory.stored_outcomes()
    studies, names = _studies(runs)
    return [
        *studies,
        *_runs(runs, names, force),
        *_corpora(),
        *_paths("tokenized/*", "a corpus's tokens, from which `prepare` starts", tokens_flaws),
        *_paths("files/*", "a copy of a file that a model reads; saved models hold their own"),
        *_paths("inputs/downloads/*", "a download", broken_seal),
        *_paths("inputs/given/*", "texts that were given from Python", lambda path: broken_seal(path / "data")),
        *_paths("inputs/unpacked/*", "an unpacked archive", broken_seal),
        *(each for each in _paths("outbox/*", "writes that MLflow has yet to get") if each.size),
        *_paths("backups/*", "a copy from before an upgrade or a repair"),
        *_damage_in_mlflow(),
    ]


def _about(whole: str, found: Sequence[Flaw]) -> str:
    return f"damaged ({found[0].brief}); {whole}" if found else whole


def size_of(path: Path) -> int:
    return path.stat().st_size if path.is_file() else sum(each.size for each in entries(path))


def _studies(runs: list[StoredOutcome]) -> tuple[list[Item], dict[str, str]]:
    """Also each study's name by its holder."""
    items, names = [], {}
    with database.reading() as found:
        for study, folder in found:
            name, notes = study.study_name, study.user_attrs
            holder = database.holder_of(notes.get("key", ""))
            names[holder] = f"studies/{name}"
            states = Counter(database.STATES.get(each.state, "open") for each in latest_trials(study).values())
            about = [notes.get("identity", {}).get("model", "?"), *(f"{n} {state}" for state, n in states.items())]
            delete = partial(_delete_study, name, holder, runs)
            size = size_of(folder) if folder else None
            items.append(Item(names[holder], size, ", ".join(about), delete, [names[holder]]))
    for name, folder, fault in database.unusable():
        delete = partial(_delete_path, folder)
        items.append(Item(f"studies/{name}", size_of(folder), f"damaged ({fault})", delete, [f"studies/{name}"]))
    return items, names


def _delete_study(name: str, holder: str, runs: list[StoredOutcome]) -> bool:
    """Its runs stay, since they were not named."""
    try:
        with database.locked(name) as held:
            for run in runs:
                if holder in run.holders:
                    inventory.release(run.folder, holder)
            database.remove(name, held)
    except database.StudyRunning:
        return False
    return True


def _runs(runs: list[StoredOutcome], studies: dict[str, str], force: bool) -> Iterator[Item]:
    jobs = {run.key: run.identity() for run in runs}
    built_on: dict[str | None, list[StoredOutcome]] = defaultdict(list)
    for run in runs:
        built_on[jobs[run.key].get("base")].append(run)

    def keepers(run: StoredOutcome) -> list[str]:
        held = inventory.holders(run.folder) - {inventory.USER} if run.holders - {inventory.USER} else ()
        holders = [each for each in held if each in studies or not force]
        above = [f"runs/{each.key}" for each in built_on[run.key] if (each.folder / "job.json").exists()]
        return [*sorted(studies.get(each, ELSEWHERE) for each in holders), *above]

    def depth(key: str | None) -> int:
        return 1 + depth(jobs[key].get("base")) if key in jobs else 0

    for run in sorted(runs, key=lambda run: -depth(run.key)):
        job, state = jobs[run.key], "results only" if run.state == "released" else run.state
        about = f"{job['model']}, seed {job['seed']}, corpus {job['corpus'][:8]}, {state}" if job else state
        about = _about(about, inventory.outcome_flaws(run.folder))
        yield Item(f"runs/{run.key}", run.size, about, partial(_delete_run, run), [run.key], partial(keepers, run))


def _delete_run(run: StoredOutcome) -> bool:
    return inventory.remove_outcome(run.folder) is not None


def _corpora() -> Iterator[Item]:
    """One item stands for the shared corpus and this machine's copy."""
    copies: dict[str, list[StoredCorpus]] = defaultdict(list)
    for root in dict.fromkeys((storage(), home())):
        for each in stored_corpora(root):
            copies[each.key].append(each)
    for key, own in copies.items():
        found = [flaw for each in own for flaw in corpus_flaws(each.folder)]
        counts = {} if found else own[0].manifest().get("documents", {})
        about = _about(f"{sum(counts.values()):,} documents" if counts else "a prepared corpus", found)
        marks = [home() / "corpora" / each.folder.name for each in own]
        size = sum(each.size for each in own)
        yield Item(f"corpora/{own[0].folder.name}", size, about, partial(_delete_corpus, key), marks)


def _delete_corpus(key: str) -> bool:
    remove_corpus(key)
    return True


def _damage_in_mlflow() -> Iterator[Item]:
    """What is whole there is left to MLflow's own tools."""
    path, writers = mlflow_database.database_path(), list(home().glob("outbox/*"))
    if path.exists() or mlflow_database.is_lost():
        try:
            checked_revision(path, MLFLOW, "")
        except Damaged:
            about = _about("MLflow's list of runs", [Flaw(path, missing=not path.exists())])
            yield Item(f"mlflow/{path.name}", size_of(path), about, _begin_anew, writers)
    for model in sorted(home().glob(f"{ARTIFACTS}/*/artifacts/model")):
        if found := flaws(model / "data" / "cohlab", inventory.MODEL_FILES):
            about, delete = _about("a run's saved model", found), partial(_delete_path, model)
            yield Item(f"mlflow/{model.parents[1].name}", size_of(model), about, delete, writers)


def _begin_anew() -> bool:
    mlflow_database.begin_anew()
    return True


def _paths(pattern: str, about: str, check: Callable[[Path], list[Flaw]] = lambda path: []) -> Iterator[Item]:
    for path in sorted(home().glob(pattern)):
        if not path.name.startswith(".") and path.suffix != ".lock":
            name = path.relative_to(home()).as_posix()
            yield Item(name, size_of(path), _about(about, check(path)), partial(_delete_path, path), [path])


def _delete_path(path: Path) -> bool:
    if path.is_dir():
        discard(path)
    else:
        path.unlink()
    return True
