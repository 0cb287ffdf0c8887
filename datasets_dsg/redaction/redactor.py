"""Replaces an interview's identifiers with placeholders that are the same for each mention."""

import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from modeling_dsg.errors import DsgError

from ..languages.identify import language_of
from ..record import Interview
from ..runtime.store import digest
from .entities import LABELS, MODEL, REVISION, EntityTagger
from .identifiers import Identifier, find_identifiers
from .words import words_of

VERSION = 2
# A tokenizer cannot be shared between the threads that read a study.
_ONE_AT_A_TIME = threading.Lock()


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _texts(interview: Interview) -> list[str]:
    """Questions and answers in turn, and then in the same way what was set aside."""
    return [*interview.dialogue, *(text for aside in interview.set_aside for text in (aside.question, aside.text))]


class Redactor:
    key = digest(VERSION, MODEL, REVISION)
    description = f"{MODEL} (revision {REVISION[:12]}) and DSG's patterns, version {VERSION}"

    def find(self, interview: Interview) -> list[list[Identifier]]:
        """The identifiers in each text of `interview.dialogue`, and then in each question and text set aside."""
        if language_of(interview.texts) != "en":
            raise DsgError(
                f"{interview.id or 'The interview'} is not in English, the only language that --redact reads. "
                "Remove its identifiers yourself, and read it into a folder that is not redacted."
            )
        texts = _texts(interview)
        with _ONE_AT_A_TIME:
            tokens = _tagger()(texts)
        speakers = [speaker.name for speaker in interview.attribution.speakers] if interview.attribution else []
        known = {word for name in (*speakers, interview.id, interview.person) for word in _words(name) if word[2:]}
        return find_identifiers(texts, list(map(words_of, texts, tokens)), known)

    def redact(self, interview: Interview) -> Interview:
        texts = iter(_with_placeholders(_texts(interview), self.find(interview)))
        turns = [replace(turn, question=next(texts), text=next(texts)) for turn in interview.turns]
        set_aside = [replace(aside, question=next(texts), text=next(texts)) for aside in interview.set_aside]
        return replace(interview, turns=turns, set_aside=set_aside)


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
        for name in identifiers:
            pieces += [text[reached : name.start], placeholder(text[name.start : name.end], name.kind)]
            reached = name.end
        redacted.append("".join([*pieces, text[reached:]]))
    return redacted


_tagger = cache(EntityTagger)
shared_redactor = cache(Redactor)
