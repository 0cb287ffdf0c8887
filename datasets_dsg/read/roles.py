"""What a speaker's label says by itself."""

import re
from collections.abc import Collection
from enum import Enum, auto
from functools import lru_cache

from ..options import ReadOptions
from ..runtime.store import digest
from .cells import key
from .vocabulary import has_word, keys, names_a_scale, words_of

LONGEST_NAME = 80
# "Interviewer (Orla)", "Orla - Interviewer".
_PARTS = re.compile(r"[()（）\[\]]|\s[-–—|/]\s")
# "Participant 014B", "Speaker A", "Patient K22".
_NUMBERED = re.compile(r"(?P<stem>\D+?)(?:[\W_]*(?P<number>\d+[a-z]?)|[\W_]+(?:[a-z]{0,3}[-_]?\d[\w-]*|[a-z]))", re.I)
_DATE = re.compile(r"(?=.*\b(?:19|20)\d\d(?!\d))(?:\D*\d+(?!\d)){2}")
_BRACKETED = re.compile(r"(.+?)\s*[(（]([^()（）]*)[)）]")


class Role(Enum):
    PARTICIPANT = auto()
    INTERVIEWER = auto()
    PARTICIPANT_INITIALS = auto()
    INTERVIEWER_INITIALS = auto()
    SOMEONE = auto()
    UNKNOWN = auto()


ASKING = (Role.INTERVIEWER, Role.INTERVIEWER_INITIALS)
INITIALS = (Role.PARTICIPANT_INITIALS, Role.INTERVIEWER_INITIALS)


def _listed_role(word: str) -> Role | None:
    return next((role for role in Role if key(re.sub("(?i)^the ", "", word)) in keys(role.name.lower())), None)


def _role_of_part(part: str) -> Role | None:
    if key(part) == "speaker":
        return Role.UNKNOWN if "?" in part else Role.SOMEONE
    if role := _listed_role(part):
        return role
    # `patient_guest` and "Patient's wife" are company.
    words = words_of(part.replace("'s", ""))
    if (
        len(words) == 2
        and has_word(words[0], "participant", "someone")
        and has_word(words[1], "someone", "interviewer")
    ):
        return Role.SOMEONE
    if not (numbered := _NUMBERED.fullmatch(part)):
        return None
    role = _listed_role(numbered["stem"])
    if role in INITIALS:
        # P014 is a participant's code.
        is_code = key(numbered["stem"]) == "p" and len(numbered["number"] or "") > 1
        return Role.PARTICIPANT if is_code else role if numbered["number"] else None
    return role


@lru_cache(maxsize=4096)
def role_of(label: str) -> Role | None:
    parts = list(filter(None, map(str.strip, _PARTS.split(label))))
    roles = [_role_of_part(part) for part in parts]
    if len(parts) == 1:
        return roles[0]
    # In "Teo (Nurse)" or "Ann (Dr)", the brackets may give a participant's job.
    stated = {
        role
        for index, (part, role) in enumerate(zip(parts, roles, strict=True))
        if role is Role.PARTICIPANT or (role is Role.INTERVIEWER and (not index or "interview" in key(part)))
    }
    return stated.pop() if len(stated) == 1 else None


@lru_cache(maxsize=4096)
def identity(label: str) -> str:
    """The same for `Teo Marsh`, `teo marsh` and `Teo Marsh (Guest)`."""
    bracketed = _BRACKETED.fullmatch(label)
    name = bracketed[1] if bracketed and key(bracketed[2]) in keys("device") else label
    return key(name) or name


@lru_cache(maxsize=4096)
def hidden_name(name: str) -> str:
    """What a run stores in place of a person's name. A bare role is no secret."""
    is_bare_role = role_of(name) is not None and not _PARTS.search(name)
    return name if is_bare_role or name.startswith("#") else f"#{digest(identity(name))}"


def hidden_speakers(options: ReadOptions) -> dict[str, list[str]]:
    """The options that name speakers, as a run stores them."""
    given = {"participant": options.participant_names, "interviewer": options.interviewer}
    return {option: list(map(hidden_name, names)) for option, names in given.items() if names}


def is_among(label: str, names: Collection[str]) -> bool:
    """The names are those of --participant or --interviewer, and may be hidden."""
    return bool(names) and (identity(label) in map(identity, names) or hidden_name(label) in names)


def _spoken_words(label: str) -> int:
    return sum(has_word(word, "first_person", "speech", "sounds") for word in words_of(label))


@lru_cache(maxsize=4096)
def looks_like_name(label: str) -> bool:
    """Two or more capitalised words, a code, or an address."""
    words = label.split()
    is_code = len(words) <= 2 and any(map(str.isdigit, label)) and not has_word(label, "first_person", "speech")
    are_capitalised = 2 <= len(words) <= 5 and all(word[0].isupper() or word[0] == "(" for word in words)
    return is_code or bool(re.fullmatch(r"\S+@\S+", label)) or (are_capitalised and _spoken_words(label) < 2)


@lru_cache(maxsize=4096)
def reads_as_speech(label: str) -> bool:
    """As "Honestly" and "I told her" do."""
    name = re.sub(r"\([^()]*\)$", "", label)
    abbreviations = re.findall(r"([^\W\d_]{2,})\. ", name.lower())
    is_punctuated = bool(re.search(r"[!?。？！，]", name)) or not keys("titles").issuperset(abbreviations)
    is_sentence = not looks_like_name(name) and (_spoken_words(name) > 0 or len(name.split()) > 6)
    return not role_of(label) and (is_punctuated or is_sentence)


@lru_cache(maxsize=4096)
def is_field(label: str) -> bool:
    """As "Date of visit", "PHQ-9 total" and "May 11, 2026" are."""
    words = words_of(label) or [""]
    is_listed = has_word(f"{words[0]} {words[-1]}", "notes", "fields") and not reads_as_speech(label)
    return not role_of(label) and (is_listed or names_a_scale(label) or bool(_DATE.match(label)))
