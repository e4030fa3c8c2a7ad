"""A removal: the rules that take a corpus's leaks out of its text, and out of any text that its models read later."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.leaks.evidence import Document
from cohlab.platform.corpus.leaks.guard import find_leaks, sample_of
from cohlab.platform.corpus.leaks.rules import Rule
from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.records import Record
from cohlab.platform.corpus.settings import ReadConfig

# Their published figures were measured with the disclaimers and wire slugs in.
KEEP_THEIR_LEAKS = ("accidents", "earthquakes")

_MAX_ROUNDS = 20
_LEAKS_NAMED = 3
_MAX_LABELS = 15
_WITH_NAMES = 0.1  # this share of sentences has capitals in the middle, unless the text is in lower case


@dataclass(frozen=True)
class Removal:
    """Rules that clean each sentence by itself, so shuffled text is cleaned alike. Cleaning twice changes nothing."""

    rules: tuple[Rule, ...] = ()
    capitalizes: bool = False  # sentences start with a capital here, so one that loses its start gets a new one
    notes: tuple[str, ...] = ()  # what was removed, for the user

    def __bool__(self) -> bool:
        return bool(self.rules)

    def __add__(self, other: "Removal") -> "Removal":
        return Removal(
            tuple(dict.fromkeys(self.rules + other.rules)),
            self.capitalizes or other.capitalizes,
            tuple(dict.fromkeys(self.notes + other.notes)),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the removal as it is stored in a `featurizer` entry."""
        return {"rules": list(map(asdict, self.rules)), "capitalizes": self.capitalizes, "notes": list(self.notes)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> "Removal":
        """Return the removal that `to_json` stored, or an empty one for None."""
        if not stored:
            return cls()
        try:
            rules = tuple(Rule(**rule) for rule in stored["rules"])
            return cls(rules, bool(stored["capitalizes"]), tuple(map(str, stored["notes"])))
        except (KeyError, TypeError) as error:
            raise UserError(
                f"The stored rules for removing leaks are damaged, or from a newer cohlab ({error}). "
                "Upgrade cohlab, or train the model again."
            ) from error

    @classmethod
    def stored(cls, featurizer: Mapping[str, Any]) -> "Removal":
        """Return the removal in the `featurizer` entry of a corpus or a model. It is empty if there is none."""
        return cls.from_json(featurizer.get("removal"))

    def apply(self, sentences: Sequence[str]) -> list[str]:
        """Return the cleaned sentences, without those that were nothing but a leak."""
        return list(self._by_index(sentences).values())

    def clean(self, record: Record) -> Record:
        """Return the record in cleaned sentences. Its own permutations lose the sentences that were dropped."""
        given = sentences_of(record)
        if record.judgement:  # people judged it as it stands, and it has no true order to give away
            return replace(record, text=given)
        kept = self._by_index(given)
        permutations = record.permutations
        if permutations and len(kept) < len(given):
            new_index = {old: new for new, old in enumerate(kept)}
            shortened = ([new_index[old] for old in order if old in kept] for order in permutations)
            permutations = [order for order in shortened if order != sorted(order)] or None
        return replace(record, text=list(kept.values()), permutations=permutations)

    def full_order(self, sentences: Sequence[str], order: Sequence[int]) -> list[int]:
        """Turn an order of the cleaned sentences into an order of all the given ones.

        The model never saw the dropped ones. They go first if they opened the training documents, and else last.
        """
        kept = list(self._by_index(sentences))
        dropped = sorted(set(range(len(sentences))) - set(kept))
        opening = [index for index in dropped if self._is_opening(sentences[index])]
        closing = [index for index in dropped if index not in opening]
        return [*opening, *(kept[index] for index in order), *closing]

    def _is_opening(self, sentence: str) -> bool:
        spaced = " ".join(sentence.split())
        return any(rule.is_opening and rule.pattern.search(spaced) for rule in self.rules)

    def _by_index(self, sentences: Sequence[str]) -> dict[int, str]:
        if not self.rules:
            return dict(enumerate(sentences))
        cleaned = enumerate(map(self._cleaned, sentences))
        return {index: sentence for index, sentence in cleaned if sentence is not None}

    def _cleaned(self, sentence: str) -> str | None:
        """Return the cleaned sentence, or None if nothing is left. The rules repeat, as one can uncover a match."""
        text = spaced = " ".join(sentence.split())
        while True:
            before = text
            for rule in self.rules:
                text = rule.apply(text)
            if text == before:
                break
            first_word = text.partition(" ")[0]
            if self.capitalizes and first_word.islower() and not before.startswith(first_word):
                text = text[0].upper() + text[1:]
        if text == spaced:
            return sentence
        return text or None


def keeps_leaks(data: str, config: ReadConfig) -> bool:
    """Say whether the leaks of `data`, as the user typed it, stay in."""
    if config.leaks:
        return config.leaks == "keep"
    return data in KEEP_THEIR_LEAKS


def find_removal(documents: Iterable[Sequence[str]], subject: str) -> Removal:
    """Return what removes every leak from these documents, which are in their true order. Refuse if nothing does.

    Each round removes one leak and looks again, as a leak can hide another, or be the cause of it.
    """
    given = sample = sample_of(documents)
    removal = Removal(capitalizes=_has_capitals(given))
    descriptions: list[str] = []
    while leak := next(find_leaks(sample), None):
        description = leak.described(len(sample))
        rules = tuple(rule for rule in dict.fromkeys(leak.rules) if rule not in removal.rules)
        if not rules:
            raise refusal(subject, description, "No rule can remove it")
        if len(descriptions) == _MAX_ROUNDS:
            raise refusal(subject, description, f"It is left after {_MAX_ROUNDS} others were removed")
        removal = replace(removal, rules=removal.rules + rules)
        sentences_before = sum(map(len, sample))
        sample = sample_of(map(removal.apply, given))
        if len(sample) < len(given) / 2:
            raise refusal(subject, description, "Without it, most documents have under two sentences")
        sentences_dropped = sentences_before - sum(map(len, sample))
        if sentences_dropped >= leak.documents / 2:
            description += " Whole sentences were dropped for it."
        descriptions.append(description)
    return replace(removal, notes=_notes(subject, descriptions)) if removal else Removal()


def refusal(subject: str, description: str, reason: str) -> UserError:
    """Return the error for a leak that cannot be removed."""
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
    return capitalized > max(_MAX_LABELS, sum(word[0].islower() for word in first_words))


def _notes(subject: str, descriptions: list[str]) -> tuple[str, ...]:
    notes = [f"Removed a position leak from {subject}: {description}" for description in descriptions[:_LEAKS_NAMED]]
    if len(descriptions) > _LEAKS_NAMED:
        notes[-1] += f" {len(descriptions) - _LEAKS_NAMED} more were removed."
    if notes:
        notes[-1] += " To keep the text as it is, use data.leaks=keep."
    return tuple(notes)
