"""Finds the identifiers in a dialogue.

A doubtful word is taken where the talk leads one to expect an identifier, and left elsewhere: replacing "will" or
"thirty pills" would change what a person said about themselves.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from .words import Word, pattern, runs

# The model's probability at which a word is a name: anywhere, with a capital letter, and where one is expected.
LIKELY, CAPITALISED, POSSIBLE = 0.5, 0.1, 0.01
# A request for a birth date or an address holds for this many texts, since people interrupt and read back.
TEXTS_AFTER_REQUEST = 5
WORDS_AFTER_HINT, WORDS_IN_STREET = 3, 3
DIGITS_IN_NUMBER = 5
_WRITTEN = {
    "EMAIL": re.compile(r"(?<![\w.+-])[\w.+-]*@\w+(?:[.-]\w+)*"),
    "ADDRESS": re.compile(r"(?i)\b(?:https?://|www\.)\S*[\w/]|\b[a-z]{1,2}\d[a-z\d]? ?\d(?!am|pm|mg|ml)[a-z]{2}\b"),
    "DATE": re.compile(r"\b(?:\d\d?[/.-]\d\d?[/.-](?:19|20)?\d\d|(?:19|20)\d\d[/.-]\d\d?[/.-]\d\d?)\b"),
    "NUMBER": re.compile(r"(?i)\b[a-z]{1,4}-?\d{4,}[a-z\d]*"),
}
_AMOUNT = re.compile(r"\d{1,3}(?:,\d{3})+|\d+\.\d\d?|\d{1,4} ?[-–/] ?\d{1,3}|(?:19|20)\d\d\W+(?:19|20)\d\d")


@dataclass(frozen=True)
class Identifier:
    """Characters `start:end` of a text."""

    start: int
    end: int
    kind: str

    @classmethod
    def of(cls, words: Sequence[Word], kind: str) -> "Identifier":
        return cls(words[0].start, words[-1].end, kind)


def find_identifiers(
    texts: Sequence[str], words: Sequence[list[Word]], known_names: Collection[str]
) -> list[list[Identifier]]:
    """For each text, in order and without overlaps. `texts` are questions and answers in turn."""
    birth, address = (_expected_from(texts, cue, TEXTS_AFTER_REQUEST) for cue in ("birth", "address"))
    asked = _expected_from(texts, "name", 1)
    named = [list(_named(*arguments)) for arguments in zip(texts, words, asked, strict=True)]
    kinds = dict.fromkeys(known_names, "NAME")
    for word, kind in sorted((pair for pairs in named for pair in pairs), key=lambda pair: -pair[0].probability):
        kinds.setdefault(word.lower, kind)
    return [
        _merged(
            [
                *_written(text),
                *_dates(said, birth[index]),
                *_streets(said),
                *_addresses(text, [word for word in said if word.start >= address[index]]),
                *_numbers(text, said),
                *_names(text, said, {word for word, _ in named[index]}, kinds),
            ]
        )
        for index, (text, said) in enumerate(zip(texts, words, strict=True))
    ]


def _expected_from(texts: Sequence[str], cue: str, reach: int) -> list[int]:
    """For each text, the offset from which the cue holds: its length if it does not.

    Only a question's cue reaches into later texts: "I wish I had never been born" announces no date.
    """
    offsets, left = [], 0
    for index, text in enumerate(texts):
        match = pattern(cue).search(text)
        offsets.append(0 if left > 0 else match.end() if match else len(text))
        left = reach if match and index % 2 == 0 else left - 1
    return offsets


def _written(text: str) -> Iterator[Identifier]:
    for kind, written in [*_WRITTEN.items(), ("EMAIL", pattern("spoken_email"))]:
        yield from (Identifier(*match.span(), kind) for match in written.finditer(text))


def _is_amount(run: Sequence[Word], after: Word | None) -> bool:
    """A number before a unit. A telephone number is too long to be one, whatever follows it."""
    if after is None or after.group != "unit" or after.opens_sentence or not run[-1].is_number:
        return False
    is_round = len(run) == 1 and re.fullmatch(r"[1-9]\d*000", run[0].lower) is not None
    return is_round or _count_digits(run) <= DIGITS_IN_NUMBER


def _count_digits(run: Sequence[Word]) -> int:
    return sum(len(word.lower) if word.lower.isdigit() else word.group == "digit" for word in run)


def _dates(words: list[Word], birth_from: int) -> Iterator[Identifier]:
    """Birth dates and whole dates. "Last March" and "in 2019" stay: they tell the past from the present."""
    for run, after in runs(words, lambda word: word.is_number or word.group == "month", ("of", "the", "and")):
        numbers = [word for word in run if word.is_number]
        has_month = len(numbers) < len(run)
        has_year = any(re.fullmatch(r"(19|20)\d\d", word.lower) for word in run)
        if run[0].start >= birth_from:
            is_date = has_year or (len(run) > 1 and (has_month or not _is_amount(run, after)))
            is_date |= has_month and run[0].lower != "may"
        else:
            has_day = any(word.group == "ordinal" for word in run)
            is_date = has_month and len(numbers) >= (2 if has_year else 3 if has_day else 4)
        if is_date:
            yield Identifier.of(run, "DATE")


def _streets(words: list[Word]) -> Iterator[Identifier]:
    """A street with a house number or a proper name."""
    for run, _ in runs(words, lambda word: word.group not in ("common", "unit", "clinical", "filler")):
        for last in (index for index, word in enumerate(run) if word.group == "street"):
            first = last
            while first and last - first < WORDS_IN_STREET and run[first - 1].group not in ("digit", "number"):
                first -= 1
            number = first
            while number and (run[number - 1].is_number or run[number - 1].group == "dwelling"):
                number -= 1
            proper = [n for n in range(first, last) if run[n].capitalised or run[n].probability > CAPITALISED]
            if number < first < last and (proper or not run[last].opens_sentence):
                yield Identifier.of(run[number : last + 1], "ADDRESS")
            elif proper and not run[last].opens_sentence:
                yield Identifier.of(run[proper[0] : last + 1], "ADDRESS")


def _addresses(text: str, words: list[Word]) -> Iterator[Identifier]:
    """In the answer to a request for one, where it may be no more than a town or a spoken postcode."""

    def belongs(word: Word) -> bool:
        is_code = len(word.lower) <= 2 or any(map(str.isdigit, word.lower))
        is_proper = word.capitalised or word.probability > POSSIBLE
        return word.is_number or word.group in ("street", "dwelling") or (not word.group and (is_code or is_proper))

    doses = {match.end() for match in pattern("dose").finditer(text)}
    for run, after in runs(words, belongs):
        is_house_number = run[0].group == "number" and after is None
        is_address = len(run) > 1 and any(word.kind != "NAME" or word.group for word in run)
        is_dose = run[0].is_number and run[0].start in doses
        if not is_dose and (is_house_number or (is_address and not _is_amount(run, after))):
            yield Identifier.of(run, "ADDRESS")


def _numbers(text: str, words: list[Word]) -> Iterator[Identifier]:
    """Telephone, record and account numbers, in figures or digit by digit."""
    for run, after in runs(words, lambda word: word.group in ("digit", "number")):
        figures = [word.lower for word in run if word.lower.isdigit()]
        spoken = [word.lower for word in run if word.group == "digit"]
        is_long = _count_digits(run) >= DIGITS_IN_NUMBER and (figures or len(set(spoken)) > 2)
        written = text[run[0].start : run[-1].end]
        is_time = re.search(r"\d:\d", written) and all(len(figure) <= 2 for figure in figures)
        if is_long and not (is_time or _is_amount(run, after) or _AMOUNT.fullmatch(written)):
            yield Identifier.of(run, "NUMBER")


def _may_be_name(word: Word) -> bool:
    return word.group in ("", "street", "month")


def _named(text: str, words: list[Word], asked_from: int) -> Iterator[tuple[Word, str]]:
    """The words that are names by themselves, with their kind."""
    introductions, hints = ({match.end() for match in pattern(cue).finditer(text)} for cue in ("introduction", "hint"))
    hinted = reached = 0
    for word in (word for word in words if word.group != "filler"):
        passed, reached = range(reached, word.start + 1), word.start + 1
        is_introduced = any(offset in introductions for offset in passed)
        hinted = WORDS_AFTER_HINT if any(offset in hints for offset in passed) else hinted - 1
        if not _may_be_name(word):
            hinted = 0
        elif is_introduced:
            yield word, "NAME"
        elif hinted > 0 or word.start >= asked_from:
            if word.probability > (LIKELY if word.group else POSSIBLE) or (word.capitalised and not word.group):
                yield word, word.kind
        elif word.lower[1:] and word.probability > (CAPITALISED if word.capitalised and not word.group else LIKELY):
            yield word, word.kind


def _names(text: str, words: list[Word], named: set[Word], kinds: dict[str, str]) -> Iterator[Identifier]:
    """Those words, their other mentions, and the capitalised words that adjoin them."""

    def is_name(word: Word) -> bool:
        recurs = word.lower in kinds and _may_be_name(word) and (word.capitalised or word.probability > POSSIBLE)
        return recurs or word in named

    for run, _ in runs(words, lambda word: is_name(word) or (word.capitalised and not word.group)):
        phrases = [0]
        for before, word in pairwise(run):
            phrases.append(phrases[-1] + (text[before.end : word.start] not in (" ", "-")))
        for _, numbered in groupby(zip(phrases, run, strict=True), key=lambda pair: pair[0]):
            phrase = [word for _, word in numbered]
            if first := next(filter(is_name, phrase), None):
                yield Identifier.of(phrase, kinds[first.lower])


def _merged(found: list[Identifier]) -> list[Identifier]:
    merged: list[Identifier] = []
    for one in sorted(found, key=lambda identifier: (identifier.start, -identifier.end)):
        if merged and one.start < merged[-1].end:
            merged[-1] = Identifier(merged[-1].start, max(merged[-1].end, one.end), merged[-1].kind)
        else:
            merged.append(one)
    return merged
