"""Who is, or has been, in a folder of reports. This decides whether an interview is one that was there before."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from modeling_dsg.errors import DsgError, check_format

from .likeness import is_telling
from .outputs import write_private

if TYPE_CHECKING:
    from .record import Interview

ROSTER = ".dsg-roster"
ROSTER_FORMAT = 3
# The source of the interviews that `run` and `screen` read.
DATASET = "dataset"


@dataclass(frozen=True)
class Member:
    """One interview, without its words."""

    id: str
    person: str
    visit: str = ""
    # Of every version of its words, the latest last. None is known of an interview that could not be read.
    fingerprints: tuple[str, ...] = ()
    is_telling: bool = False
    # `DATASET`, or a digest of the path from which it was added.
    source: str = DATASET
    # The id that it first had. This never changes, so corrections and signatures hang on it.
    key: str = ""
    is_present: bool = True

    @classmethod
    def of(cls, interview: "Interview") -> "Member":
        fingerprints = (interview.fingerprint,) if interview.turns else ()
        person = interview.person or interview.id
        return cls(interview.id, person, interview.visit, fingerprints, is_telling(interview.texts))

    @property
    def names(self) -> dict[str, str]:
        return {"id": self.id, "person": self.person, "visit": self.visit}

    @property
    def fingerprint(self) -> str:
        return self.fingerprints[-1] if self.fingerprints else ""


@dataclass(frozen=True)
class _RosterFile:
    members: list[Member]
    format_version: int = ROSTER_FORMAT


_FILE = TypeAdapter(_RosterFile)
# What shows that two are the same interview, the surest first. Words come before names, since rows get renumbered.
_MARKS: tuple[Callable[[Member], Hashable], ...] = (
    lambda member: member.fingerprint and (member.fingerprint, member.person, member.visit, member.id),
    lambda member: member.fingerprint and (member.fingerprint, member.person, member.visit),
    lambda member: member.fingerprint and (member.fingerprint, member.person),
    lambda member: member.is_telling and member.fingerprint,
    lambda member: member.source == DATASET and (member.person, member.visit, member.id),
    lambda member: member.source == DATASET and (member.person, member.visit),
)


class Roster:
    """Change it only while the folder is locked. Nothing is written before `save`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / ROSTER
        self._stamp, self._saved = self._stamp_now(), self._read()
        # Everybody by key, and those who are present by id.
        self.members = {member.key: member for member in self._saved}
        self.present = {member.id: member for member in self._saved if member.is_present}

    @property
    def is_stale(self) -> bool:
        """Whether another command has saved it meanwhile."""
        return self._stamp != self._stamp_now()

    def recognise(self, arrivals: Sequence[Member]) -> dict[str, str]:
        """By id, the keys of those that were here before. A mark counts only where it fits one on each side."""
        keys: dict[str, str] = {}
        for mark in _MARKS:
            taken = set(keys.values())
            known = _by_mark((member for key, member in self.members.items() if key not in taken), mark)
            unknown = _by_mark((member for member in arrivals if member.id not in keys), mark)
            keys |= {member.id: known[value].key for value, member in unknown.items() if value in known}
        return keys

    def enrol_study(self, arrivals: Sequence[Member]) -> None:
        """These are now all of the dataset's interviews. The others stay listed, as absent."""
        keys = self.recognise(arrivals)
        for member in [member for member in self.present.values() if member.source == DATASET]:
            self._dismiss(member)
        for member in arrivals:
            self.enrol(member, keys.get(member.id))

    def enrol(self, member: Member, key: str | None = None) -> Member:
        """As the interview with this key, or as a new one. Whoever had its id becomes absent."""
        if key is None:
            candidates = (f"{member.id} #{number}" if number > 1 else member.id for number in count(1))
            key = next(candidate for candidate in candidates if candidate not in self.members)
        for displaced in filter(None, {self.members.get(key), self.present.get(member.id)}):
            self._dismiss(displaced)
        earlier = self.members[key].fingerprints if key in self.members else ()
        fingerprints = (*(version for version in earlier if version not in member.fingerprints), *member.fingerprints)
        member = replace(member, key=key, fingerprints=fingerprints, is_present=True)
        self.members[key] = self.present[member.id] = member
        return member

    def has_lost_its_name(self, member: Member) -> bool:
        """Whether it has left the study, and somebody else's row was then renumbered to its id."""
        successor = self.present.get(member.id, member)
        is_numbered = member.id in (member.person, f"{member.person}_{member.visit}")
        return successor.key != member.key and member.source == successor.source == DATASET and is_numbered

    def strike_out(self, keys: Iterable[str]) -> None:
        for key in self.members.keys() & keys:
            self._dismiss(self.members[key])
            del self.members[key]

    def save(self) -> None:
        if (members := list(self.members.values())) != self._saved:
            write_private(self.path, _FILE.dump_json(_RosterFile(members), indent=1).decode())
            self._stamp, self._saved = self._stamp_now(), members

    def _dismiss(self, member: Member) -> None:
        if member.is_present:
            self.members[member.key] = replace(member, is_present=False)
            del self.present[member.id]

    def _stamp_now(self) -> tuple[int, int] | None:
        return ((status := self.path.stat()).st_ino, status.st_mtime_ns) if self.path.is_file() else None

    def _read(self) -> list[Member]:
        if not self.path.is_file():
            return []
        try:
            stored = _FILE.validate_json(self.path.read_bytes())
        except ValueError:
            raise DsgError(
                f"{self.path}, which lists the folder's interviews, is damaged. Restore it from a backup. If you "
                "delete it instead, interviews whose ids have changed lose their corrections."
            ) from None
        check_format(stored.format_version, ROSTER_FORMAT, self.path)
        return stored.members


def _by_mark(members: Iterable[Member], mark: Callable[[Member], Hashable]) -> dict[Hashable, Member]:
    groups = defaultdict(list)
    for member in members:
        groups[mark(member)].append(member)
    return {value: group[0] for value, group in groups.items() if value and len(group) == 1}
