"""Choose the rules that remove a cue: the text around it, all labels of its sort, or its whole sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean, median

from cohlab.platform.corpus.leaks.cues import Cue, Stretch, typical
from cohlab.platform.corpus.leaks.evidence import Document
from cohlab.platform.corpus.leaks.rules import STOPS, Rule, masked

_NEARLY_ALL = 0.8
_BOILERPLATE_WORDS = 3  # shared text is boilerplate if it has so many words
_BOILERPLATE_SHARE = 0.5  # and is this share of its sentence
_HEADING = Rule("METHODS:", "heading", starts="sentence")
_LABEL_WORDS = r"(?:[^\W\d_][\w&/,'-]* ){0,3}[^\W\d_][\w&/'-]*"
# The forms of a label, each with the share of documents that must show one. Prose can start with `Fig.` too.
_LABEL_FORMS = {
    re.compile(rf"{_LABEL_WORDS} ?:(?= |$)"): 0.0,
    re.compile(r"\[[^\W\d_][\w -]{0,30}\]|<[\w/ -]{1,30}>"): 0.0,
    re.compile(rf"{_LABEL_WORDS} ?[.\u2013\u2014](?= |$)"): 0.05,
}
_WORD = re.compile(r"[^\W\d_]{2,}")

Position = tuple[int, int]  # a document of the sample, and one of its sentences


def rules_for(cue: Cue, occurrences: list[Stretch], sample: list[Document], held: set[Position]) -> tuple[Rule, ...]:
    """Return the rules that remove a cue, which the sentences at `held` have. There are none if that is impossible."""
    text = typical(occurrences).text
    holding = [sample[row][index] for row, index in sorted(held)]
    others = [
        sentence
        for row, document in enumerate(sample)
        for index, sentence in enumerate(document)
        if (row, index) not in held
    ]
    if not text.strip(STOPS + " "):
        # Once no sentence has a stop, none stands out for lacking one. But a title would still stand out.
        return () if _are_headers(others, holding) else (Rule(text[-1:] or ".", ends="sentence"),)

    is_opening = fmean((index + 0.5) / len(sample[row]) for row, index in held) < 1 / 2
    rules = [replace(rule, is_opening=is_opening) for rule in _literal_rules(cue, occurrences)]
    if sum(_without(rules, sentence) != sentence for sentence in others) > len(holding) / 2:
        return ()  # they would mangle the prose
    remainders = [_without(rules, sentence) for sentence in holding]
    leaves_text = fmean(map(bool, remainders)) > 1 - _NEARLY_ALL
    if leaves_text and (_is_boilerplate(occurrences) or _are_headers(remainders, others)):
        return tuple(replace(rule, drops_sentence=True) for rule in rules)
    labels = label_rules(holding, sample)
    still_held = [sentence for sentence in holding if rules[0].pattern.search(_without(labels, sentence))]
    if len(still_held) < (1 - _NEARLY_ALL) * len(holding):
        return tuple(replace(rule, is_opening=is_opening and rule.text == rules[0].text) for rule in labels)
    return (*rules, *_other_case(rules[0], sample, held))


def label_rules(labelled: Sequence[str], sample: list[Document]) -> tuple[Rule, ...]:
    """If nearly all `labelled` sentences open with a label, return rules for all of the sample's labels.

    The rare ones, such as `Limitations:`, give position away too, though the guard could not prove it of each.
    """
    for form, share in _LABEL_FORMS.items():
        counts: Counter[str] = Counter()
        for document in sample:
            counts.update({masked(label[0]) for label in map(form.match, document) if label})
        repeated = [label for label, count in counts.items() if count >= max(2, share * len(sample))]
        rules = []
        if any(map(_HEADING.pattern.match, repeated)):
            rules.append(_HEADING)
        for label in sorted(repeated, key=lambda label: (-len(label), label)):
            if not _HEADING.pattern.match(label):
                rules.append(Rule(label, starts="sentence" if label[0].isalpha() else "anywhere"))
        if fmean(any(rule.pattern.match(sentence) for rule in rules) for sentence in labelled) >= _NEARLY_ALL:
            return tuple(rules)
    return ()


def _without(rules: Iterable[Rule], sentence: str) -> str:
    for rule in rules:
        sentence = rule.apply(sentence)
    return sentence


def _literal_rules(cue: Cue, occurrences: list[Stretch]) -> list[Rule]:
    """Return a rule for each spelling that recurs, the most common first."""
    text = typical(occurrences).text
    starts = ends = "anywhere"
    is_short = len(text.split()) < _BOILERPLATE_WORDS  # so prose may have it where the cue was not looked for
    if is_short and cue.kind in ("start", "sentence"):
        starts = "sentence"
    elif text[0].isalnum() and fmean(stretch.starts_within_word for stretch in occurrences) < 1 - _NEARLY_ALL:
        starts = "word"
    is_at_end = all(stretch.end == len(stretch.sentence) for stretch in occurrences)
    if is_short and is_at_end and cue.kind in ("end", "sentence"):
        ends = "sentence"
    elif text[-1].isalnum() and fmean(stretch.ends_within_word for stretch in occurrences) < 1 - _NEARLY_ALL:
        ends = "word"
    if text.isdigit() and cue.kind not in ("start", "end", "sentence"):  # or every number would go
        return [Rule(text, "exact", starts, ends)]
    spellings = Counter(masked(stretch.text) for stretch in occurrences)
    variants = [spelling for spelling, count in spellings.most_common() if count > 1 and spelling.strip()]
    return [Rule(spelling, "text", starts, ends) for spelling in variants or [masked(text)]]


def _other_case(rule: Rule, sample: list[Document], held: set[Position]) -> list[Rule]:
    """Return a rule for the word as it is written at the start of a sentence, or within one, if it keeps its place."""
    other = replace(rule, text=rule.text[0].swapcase() + rule.text[1:])
    indices = {index for _, index in held}
    from_end = {len(sample[row]) - index for row, index in held}
    in_place = [
        indices == {index} or from_end == {len(document) - index}
        for document in sample
        for index, sentence in enumerate(document)
        if other.pattern.search(sentence)
    ]
    return [other] if other != rule and in_place and fmean(in_place) >= _NEARLY_ALL else []


def _is_boilerplate(occurrences: list[Stretch]) -> bool:
    """Say whether the sentences are mostly the same text, as in `Property of Polar Press, 1987.`"""
    share = median(len(stretch.text) / len(stretch.sentence) for stretch in occurrences)
    return share >= _BOILERPLATE_SHARE and len(typical(occurrences).text.split()) >= _BOILERPLATE_WORDS


def _are_headers(sentences: Iterable[str], prose: Iterable[str]) -> bool:
    """Say whether the sentences are titles, bylines or wire slugs, which have far fewer words in lower case."""
    shares, prose_shares = _lower_case_shares(sentences), _lower_case_shares(prose)
    return bool(shares and prose_shares) and median(shares) < median(prose_shares) / 2


def _lower_case_shares(sentences: Iterable[str]) -> list[float]:
    """Return each sentence's share of words in lower case. Its first word says nothing, and is not counted."""
    return [fmean(map(str.islower, words)) for sentence in sentences if (words := _WORD.findall(sentence)[1:])]
