"""Replaces an interview's identifiers with placeholders that are the same for each mention."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from modeling_dsg.errors import DsgError

from ..languages.identify import language_of
from ..record import Interview
from ..runtime.owners import claim, owner_of
from ..runtime.store import digest
from .entities import LABELS, MODEL, REVISION, EntityTagger
from .identifiers import Identifier, find_identifiers
from .words import words_of

VERSION = 1


def dialogue(interview: Interview) -> list[str]:
    return [text for turn in interview.turns for text in (turn.question, turn.text)]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


class Redactor:
    key = digest(VERSION, MODEL, REVISION)
    description = f"{MODEL} (revision {REVISION[:12]}) and DSG's patterns, version {VERSION}"

    def find(self, interview: Interview) -> list[list[Identifier]]:
        """The identifiers in each text of `dialogue(interview)`."""
        if language_of(interview.texts) != "en":
            raise DsgError(
                f"{interview.id or 'The interview'} is not in English, the only language that --redact reads. "
                "Leave it out with --exclude, or remove the identifiers yourself and go without --redact."
            )
        texts = dialogue(interview)
        tokens = _tagger()(texts, owner_of(interview.texts))
        speakers = [speaker.name for speaker in interview.attribution.speakers] if interview.attribution else []
        known = {word for name in (*speakers, interview.id, interview.person) for word in _words(name) if word[2:]}
        return find_identifiers(texts, list(map(words_of, texts, tokens)), known)

    def redact(self, interview: Interview) -> Interview:
        texts = iter(_with_placeholders(dialogue(interview), self.find(interview)))
        turns = [replace(turn, question=next(texts), text=next(texts)) for turn in interview.turns]
        redacted = replace(interview, turns=turns)
        # A dataset or a report holds only the redacted words, and `forget` must get from those to the originals.
        claim([(owner_of(redacted.texts), owner_of(interview.texts))])
        return redacted


def _with_placeholders(texts: Sequence[str], found: Sequence[list[Identifier]]) -> list[str]:
    seen: defaultdict[str, list[set[str]]] = defaultdict(list)

    def placeholder(text: str, kind: str) -> str:
        # "Ann" and "Ann Lee" are one person, in whichever order they come, and "Tom Lee" is another.
        words = set(_words(text))
        for number, earlier in enumerate(seen[kind], 1):
            if words == earlier or (kind in LABELS and (words < earlier or earlier < words)):
                earlier |= words
                return f"[{kind}_{number}]"
        seen[kind].append(words)
        return f"[{kind}_{len(seen[kind])}]"

    redacted = []
    for text, identifiers in zip(texts, found, strict=True):
        pieces, reached = [], 0
        for own in identifiers:
            pieces += [text[reached : own.start], placeholder(text[own.start : own.end], own.kind)]
            reached = own.end
        redacted.append("".join([*pieces, text[reached:]]))
    return redacted


_tagger = cache(EntityTagger)
shared_redactor = cache(Redactor)
