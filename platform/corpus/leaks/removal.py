"""What is removed from a corpus's text, and from any text that a model of that corpus reads later."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.leaks.rules import Rule
from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.records import Record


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
        return {"rules": list(map(asdict, self.rules)), "capitalizes": self.capitalizes, "notes": list(self.notes)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> "Removal":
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
        """Return None if nothing is left. One rule can uncover a match of another, so all repeat until none matches."""
        text = spaced = " ".join(sentence.split())
        while True:
            before = text
            for rule in self.rules:
                text = rule.apply(text)
            if text == before:
                return sentence if text == spaced else text or None
            first_word = text.partition(" ")[0]
            if self.capitalizes and first_word.islower() and not before.startswith(first_word):
                text = text[0].upper() + text[1:]
