"""Decide whether leaks are kept, and work out a removal after which the guard finds none."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from cohlab.models.errors import UserError
from cohlab.platform.corpus.leaks.evidence import Document
from cohlab.platform.corpus.leaks.guard import find_leaks, sample_of
from cohlab.platform.corpus.leaks.removal import Removal
from cohlab.platform.corpus.settings import ReadConfig

# Their published figures were measured with the disclaimers and wire slugs in.
KEEP_THEIR_LEAKS = ("accidents", "earthquakes")

_MOST_ROUNDS = 20
_LEAKS_NAMED = 3
_MOST_LABELS = 15
_WITH_NAMES = 0.1  # this share of sentences has capitals in the middle, unless the text is in lower case


def keeps_leaks(data: str, config: ReadConfig) -> bool:
    """Say whether the leaks of `data`, as the user typed it, stay in."""
    return config.leaks == "keep" if config.leaks else data in KEEP_THEIR_LEAKS


def find_removal(documents: Iterable[Sequence[str]], subject: str) -> Removal:
    """Return what removes every leak from these documents, which are in their true order. Refuse if nothing does.

    Each round removes one leak and looks again, as a leak can hide another, or be the cause of it.
    """
    given = sample = sample_of(documents)
    removal, descriptions = Removal(capitalizes=_has_capitals(given)), list[str]()
    while leak := next(find_leaks(sample), None):
        description = leak.described(len(sample))
        rules = tuple(rule for rule in dict.fromkeys(leak.rules) if rule not in removal.rules)
        if not rules:
            raise refusal(subject, description, "No rule can remove it")
        if len(descriptions) == _MOST_ROUNDS:
            raise refusal(subject, description, f"It is left after {_MOST_ROUNDS} others were removed")
        removal = replace(removal, rules=removal.rules + rules)
        sentences_before = sum(map(len, sample))
        sample = sample_of(map(removal.apply, given))
        if len(sample) < len(given) / 2:
            raise refusal(subject, description, "Without it, most documents have under two sentences")
        if sentences_before - sum(map(len, sample)) >= leak.documents / 2:
            description += " Whole sentences were dropped for it."
        descriptions.append(description)
    return replace(removal, notes=_notes(subject, descriptions)) if removal else Removal()


def refusal(subject: str, description: str, reason: str) -> UserError:
    return UserError(
        f"Position leak in {subject}: {description} {reason}. Remove it from the input; if it stands between "
        "sentences, name it with data.separator=. Or go on with data.leaks=keep, and scores will be too high."
    )


def _has_capitals(sample: list[Document]) -> bool:
    """Say whether the prose has capitals: in the middle of sentences, or at their start in more than a few labels."""
    sentences = [words for document in sample for sentence in document if (words := sentence.split())]
    middles = [" ".join(words[len(words) // 2 : -2]) for words in sentences]
    if sum(middle != middle.lower() for middle in middles) > _WITH_NAMES * len(sentences):
        return True
    first_words = {words[0] for words in sentences}
    capitalized = sum(word[0].isupper() for word in first_words)
    return capitalized > max(_MOST_LABELS, sum(word[0].islower() for word in first_words))


def _notes(subject: str, descriptions: list[str]) -> tuple[str, ...]:
    notes = [f"Removed a position leak from {subject}: {description}" for description in descriptions[:_LEAKS_NAMED]]
    if len(descriptions) > _LEAKS_NAMED:
        notes[-1] += f" {len(descriptions) - _LEAKS_NAMED} more were removed."
    if notes:
        notes[-1] += " To keep the text as it is, use data.leaks=keep."
    return tuple(notes)
