"""What a speaker's label says by itself."""

import re
from enum import Enum, auto
from functools import lru_cache

from .cells import key
from .vocabulary import keys

# "Interviewer (Orla)", "Orla - Interviewer".
_PARTS = re.compile(r"[()（）\[\]]|\s[-–—|/]\s")
# "Participant 014B", "Speaker A", "Patient K22".
_NUMBERED = re.compile(r"(?P<stem>\D+?)(?:[\W_]*(?P<number>\d+[a-z]?)|[\W_]+(?:[a-z]{0,3}[-_]?\d[\w-]*|[a-z]))", re.I)
_BRACKETED = re.compile(r"(.+?)\s*[(（]([^()（）]*)[)）]")


class Role(Enum):
    PARTICIPANT = auto()
    INTERVIEWER = auto()
    PARTICIPANT_INITIALS = auto()
    INTERVIEWER_INITIALS = auto()
    SOMEONE = auto()
    UNKNOWN = auto()


def _listed_role(word: str) -> Role | None:
    return next((role for role in Role if key(re.sub("(?i)^the ", "", word)) in keys(role.name.lower())), None)


def _role_of_part(part: str) -> Role | None:
    if key(part) == "speaker":
        return Role.UNKNOWN if "?" in part else Role.SOMEONE
    if (role := _listed_role(part)) or not (numbered := _NUMBERED.fullmatch(part)):
        return role
    role = _listed_role(numbered["stem"])
    if role in (Role.PARTICIPANT_INITIALS, Role.INTERVIEWER_INITIALS):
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
