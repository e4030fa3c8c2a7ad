"""Everything that commands store, each with what keeps it from being removed and the way to remove it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cohlab.platform.corpus.integrity import corpus_flaws, tokens_flaws
from cohlab.platform.corpus.shared_storage import StoredCorpus, remove_corpus, stored_corpora
from cohlab.platform.housekeeping.only_copies import Dependents
from cohlab.platform.search import database
from cohlab.platform.search.stored_study import latest_trials
from cohlab.platform.store.damage import Damaged, Flaw, broken_seal, flaws
from cohlab.platform.store.databases import MLFLOW, checked_revision
from cohlab.platform.store.relocation import ARTIFACTS
from cohlab.platform.store.storage import entries, home, remove_atomically, storage
from cohlab.platform.store.usage import unless_used
from cohlab.platform.tracking import database as mlflow_database
from cohlab.platform.training import inventory
from cohlab.platform.training.inventory import StoredOutcome

RUNNING = "a running command"
ELSEWHERE = "a study of another home or database (force=true disregards it)"


@dataclass(frozen=True)
class Item:
    """One stored thing, as `cohlab stored` lists and removes it."""

    name: str  # its kind, a slash, and the rest
    size: int | None  # bytes; unknown for a study in PostgreSQL
    about: str
    delete: Callable[[], bool]  # returns False if it turns out to be in use
    used_as: Sequence[str | Path] = ()  # what the commands that read it give to `usage.use`
    needed_by: Callable[[], list[str]] = list  # returns the names of the stored things that need it now
    is_data: bool = False  # it holds texts, and is needed only where it is their only copy

    @property
    def kind(self) -> str:
        """The first part of its name, such as `runs` or `corpora`."""
        return self.name.partition("/")[0]

    @property
    def damaged(self) -> bool:
        """Whether one of its files is missing or cut short."""
        return self.about.startswith("damaged (")

    def users(self) -> list[str]:
        """Return what uses the item: a running command, or other stored things."""
        with ExitStack() as stack:
            return self._users(stack)

    def remove(self) -> list[str]:
        """Remove the item if nothing uses it. Returns what does."""
        with ExitStack() as stack:
            if users := self._users(stack):
                return users
            return [] if self.delete() else [RUNNING]

    def _users(self, stack: ExitStack) -> list[str]:
        """Return what uses the item. If nothing does, no command can begin to until `stack` is closed."""
        for name in self.used_as:
            if not stack.enter_context(unless_used(name)):
                return [RUNNING]
        return self.needed_by()


def stored_items(force: bool = False) -> list[Item]:
    """Return every item, in an order in which they can be removed: each comes before those that it needs.

    With `force`, only the studies that are listed keep an outcome from being removed, and none keeps its texts.
    """
    outcomes = inventory.stored_outcomes()
    dependents = Dependents(disregarded=force)
    studies, study_names = _studies(outcomes, dependents)
    return [
        *studies,
        *_outcomes(outcomes, study_names, force),
        *_corpora(dependents),
        *_paths("tokenized/*", "a corpus's tokens, from which `prepare` starts", tokens_flaws),
        *_paths("unfinished/*", "sentence vectors of a `prepare` that was stopped, from which it goes on"),
        *_paths("files/*", "a copy of a file that a model reads; saved models hold their own"),
        *_paths("inputs/downloads/*", "a download", broken_seal),
        *_given_texts(dependents),
        *_paths("inputs/unpacked/*", "an unpacked archive", broken_seal),
        *(outbox for outbox in _paths("outbox/*", "writes that MLflow has yet to get") if outbox.size),
        *_paths("backups/*", "a copy from before an upgrade or a repair"),
        *_damage_in_mlflow(),
    ]


def size_of(path: Path) -> int:
    """Return the bytes of a file, or of all files in a folder."""
    return path.stat().st_size if path.is_file() else sum(file.size for file in entries(path))


def _with_damage(about: str, flawed: Sequence[Flaw]) -> str:
    return f"damaged ({flawed[0].brief}); {about}" if flawed else about


def _studies(outcomes: list[StoredOutcome], dependents: Dependents) -> tuple[list[Item], dict[str, str]]:
    """Return the studies, and the name of each one's item by the name under which it holds outcomes.

    Each study is among the `dependents` until it is deleted.
    """
    items, names_by_holder = [], {}
    with database.reading() as studies:
        for study, folder in studies:
            name, notes = f"studies/{study.study_name}", study.user_attrs
            holder = database.holder_of(notes.get("key", ""))  # a study that another program made has no notes
            names_by_holder[holder] = name
            model = notes.get("identity", {}).get("model", "?")
            states = Counter(database.STATES.get(trial.state, "open") for trial in latest_trials(study).values())
            about = ", ".join([model, *(f"{count} {state}" for state, count in states.items())])
            dependents.add_study(study.study_name, notes)
            delete = partial(_delete_study, study.study_name, holder, outcomes, dependents)
            items.append(Item(name, size_of(folder) if folder else None, about, delete, [name]))
    for study_name, folder, fault in database.unusable():
        name = f"studies/{study_name}"
        items.append(Item(name, size_of(folder), f"damaged ({fault})", partial(_delete_path, folder), [name]))
    return items, names_by_holder


def _delete_study(name: str, holder: str, outcomes: list[StoredOutcome], dependents: Dependents) -> bool:
    """Delete a study and its holds. Its outcomes stay, since the user did not name them."""
    try:
        with database.locked(name) as lock:
            for outcome in outcomes:
                if holder in outcome.holders:
                    inventory.remove_hold(outcome.folder, holder)
            database.remove(name, lock)
    except database.StudyRunning:
        return False
    dependents.remove_study(name)
    return True


def _outcomes(outcomes: list[StoredOutcome], study_names: dict[str, str], force: bool) -> Iterator[Item]:
    """Yield the outcomes in runs/, each before that of the base model on which it builds."""
    identities = {outcome.key: outcome.identity() for outcome in outcomes}
    built_on: dict[str | None, list[StoredOutcome]] = defaultdict(list)
    for outcome in outcomes:
        built_on[identities[outcome.key].get("base")].append(outcome)

    def needed_by(outcome: StoredOutcome) -> list[str]:
        holders: set[str] = set()
        if outcome.holders - {inventory.USER}:  # read anew, since the command may have removed a study
            holders = inventory.holders(outcome.folder) - {inventory.USER}
        if force:
            holders &= study_names.keys()
        studies = sorted(study_names.get(holder, ELSEWHERE) for holder in holders)
        dependents = [other for other in built_on[outcome.key] if (other.folder / inventory.IDENTITY).exists()]
        return studies + [f"runs/{dependent.key}" for dependent in dependents]

    def depth(key: str | None) -> int:
        return 1 + depth(identities[key].get("base")) if key in identities else 0

    for outcome in sorted(outcomes, key=lambda outcome: -depth(outcome.key)):
        yield Item(
            name=f"runs/{outcome.key}",
            size=outcome.size,
            about=_about_outcome(outcome, identities[outcome.key]),
            delete=partial(_delete_outcome, outcome),
            used_as=[outcome.key],
            needed_by=partial(needed_by, outcome),
        )


def _about_outcome(outcome: StoredOutcome, identity: dict[str, Any]) -> str:
    job = f"{identity['model']}, seed {identity['seed']}, corpus {identity['corpus'][:8]}, " if identity else ""
    return _with_damage(job + outcome.state, inventory.outcome_flaws(outcome.folder))


def _delete_outcome(outcome: StoredOutcome) -> bool:
    return inventory.remove_outcome(outcome.folder) is not None


def _corpora(dependents: Dependents) -> Iterator[Item]:
    """Yield the prepared corpora. One item stands for a corpus in the shared storage and this machine's copy."""
    copies_by_key: dict[str, list[StoredCorpus]] = defaultdict(list)
    for root in dict.fromkeys((storage(), home())):
        for corpus in stored_corpora(root):
            copies_by_key[corpus.key].append(corpus)
    for key, copies in copies_by_key.items():
        flawed = [flaw for copy in copies for flaw in corpus_flaws(copy.folder)]
        whole_copies = [copy for copy in copies if not flawed or not corpus_flaws(copy.folder)]
        manifest = whole_copies[0].manifest() if whole_copies else {}
        counts = manifest.get("documents", {})  # a newer format may have none
        yield Item(
            name=f"corpora/{copies[0].folder.name}",
            size=sum(copy.size for copy in copies),
            about=_with_damage(f"{sum(counts.values()):,} documents" if counts else "a prepared corpus", flawed),
            delete=partial(_delete_corpus, key),
            used_as=[home() / "corpora" / copy.folder.name for copy in copies],
            needed_by=partial(dependents.needing_corpus, key, manifest) if whole_copies else list,
            is_data=True,
        )


def _delete_corpus(key: str) -> bool:
    remove_corpus(key)
    return True


def _given_texts(dependents: Dependents) -> Iterator[Item]:
    for item in _paths("inputs/given/*", "texts that were given from Python", lambda path: broken_seal(path / "data")):
        yield replace(item, needed_by=partial(dependents.needing_given_texts, home() / item.name), is_data=True)


def _damage_in_mlflow() -> Iterator[Item]:
    """Yield MLflow's database and saved models if they are damaged. What is whole is left to MLflow's own tools."""
    path = mlflow_database.database_path()
    outboxes = list(home().glob("outbox/*"))  # every command that writes to MLflow uses one
    if path.exists() or mlflow_database.is_lost():
        try:
            checked_revision(path, MLFLOW, "")
        except Damaged:
            about = _with_damage("MLflow's list of runs", [Flaw(path, missing=not path.exists())])
            yield Item(f"mlflow/{path.name}", size_of(path), about, _replace_mlflow_database, outboxes)
    for model in sorted(home().glob(f"{ARTIFACTS}/*/artifacts/model")):
        if flawed := flaws(model / "data" / "cohlab", inventory.MODEL_FILES):
            run_id = model.parents[1].name
            about = _with_damage("a run's saved model", flawed)
            yield Item(f"mlflow/{run_id}", size_of(model), about, partial(_delete_path, model), outboxes)


def _replace_mlflow_database() -> bool:
    mlflow_database.begin_anew()
    return True


def _paths(pattern: str, about: str, flaws_of: Callable[[Path], list[Flaw]] = lambda path: []) -> Iterator[Item]:
    """Yield an item for each file or folder of the home that matches `pattern`."""
    for path in sorted(home().glob(pattern)):
        if not path.name.startswith(".") and path.suffix != ".lock":
            name = path.relative_to(home()).as_posix()
            yield Item(name, size_of(path), _with_damage(about, flaws_of(path)), partial(_delete_path, path), [path])


def _delete_path(path: Path) -> bool:
    if path.is_dir():
        remove_atomically(path)
    else:
        path.unlink()
    return True
