"""The people whom `dsg forget` removed, and whom no later reading of their source takes in again.

An id can pass to somebody else when rows are renumbered, so a person is recognised by digests of their words too.
"""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path

from modeling_dsg.errors import DsgError, check_format

from . import upgrade
from .likeness import checksum, phrases
from .outputs import write_private
from .record import Interview
from .roster import Member
from .runtime.store import cache_folder, digest

WITHDRAWALS = ".dsg-withdrawn.json"
WITHDRAWALS_FORMAT = 3
PHRASES_KEPT = 32
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Withdrawal:
    """All are digests or checksums, since an id can be a name."""

    person: str
    visits: list[str] = field(default_factory=list)
    # Of each state in which their files have been read.
    files: list[str] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)
    # Those of the fingerprints that tell the person under any id.
    telling: list[str] = field(default_factory=list)
    # Of phrases that nobody else in the study said. They tell the person after a correction.
    phrases: list[int] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        person: str,
        members: Sequence[Member],
        interviews: Sequence[Interview],
        others: Sequence[Interview],
        files: Iterable[str],
    ) -> "Withdrawal":
        common = " ".join(text for other in others for text in other.dialogue)
        shared = {other.fingerprint for other in others}
        said = sorted({phrase for interview in interviews for phrase in phrases(interview.texts)}, key=checksum)
        return cls(
            digest(person),
            visits=sorted({digest(member.visit) for member in members if member.visit}),
            files=sorted(files),
            fingerprints=sorted({version for member in members for version in member.fingerprints}),
            telling=sorted({member.fingerprint for member in members if member.is_telling} - shared),
            phrases=list(islice((checksum(phrase) for phrase in said if phrase not in common), PHRASES_KEPT)),
        )

    def is_echoed_by(self, interviews: Sequence[Interview]) -> bool:
        said = {checksum(phrase) for interview in interviews for phrase in phrases(interview.texts)}
        return 2 * len(said.intersection(self.phrases)) > len(self.phrases)


class Withdrawals:
    """One list travels with the dataset. The cache has another, for the same source under any other --out.

    Args:
        origins: Digests of the paths at which the source is or was.
        folder: The dataset's, if there is one.
    """

    def __init__(self, origins: Iterable[str], folder: Path | None = None) -> None:
        self._paths = [folder / WITHDRAWALS] if folder else []
        self.of_dataset = _read(self._paths)
        self._paths += [cache_folder() / "withdrawn" / f"{digest(origin)}.json" for origin in dict.fromkeys(origins)]
        self._all = _read(self._paths)

    @property
    def key(self) -> str:
        return digest(list(map(asdict, self._all)))

    def has(self, person: str) -> bool:
        return any(withdrawal.person == digest(person) for withdrawal in self._all)

    def has_files(self, person: str, files: str) -> bool:
        """Whether these files are as they were when the person withdrew, and so need not be opened."""
        return any(withdrawal.person == digest(person) and files in withdrawal.files for withdrawal in self._all)

    def people_among(self, interviews: Iterable[Interview]) -> set[str]:
        """Those who withdrew. An interview without turns is one that was not read."""
        by_person, speakers = defaultdict(list), defaultdict(set)
        for interview in interviews if self._all else ():
            by_person[interview.person].append(interview)
            speakers[interview.fingerprint].add(interview.person)
        names = {digest(person): person for person in by_person}
        gone: set[str] = set()
        for withdrawal in self._all:
            found = {person for version in withdrawal.telling for person in speakers[version]}
            if name := names.get(withdrawal.person):
                has_their_words = any(name in speakers[version] for version in withdrawal.fingerprints)
                if has_their_words or (not found and self._may_be(withdrawal, by_person[name])):
                    found.add(name)
                elif not found:
                    logger.warning(
                        "Somebody with the id %s withdrew. The words under that id are not theirs, so they are kept as "
                        "another person's. If it is the same person, run dsg forget again.",
                        name,
                    )
            gone |= found
        return gone

    def add(self, withdrawal: Withdrawal) -> None:
        known = (earlier for earlier in self.of_dataset if earlier.person == withdrawal.person)
        if not any(set(withdrawal.fingerprints) <= set(earlier.fingerprints) for earlier in known):
            self.of_dataset.append(withdrawal)
        # Another run of the same source may have just added to the cache's list.
        self._all = _read(self._paths)
        self._save()

    def lift(self, person: str) -> None:
        self.of_dataset = [withdrawal for withdrawal in self.of_dataset if withdrawal.person != digest(person)]
        self._all = [withdrawal for withdrawal in self._all if withdrawal.person != digest(person)]
        self._save()

    def _may_be(self, withdrawal: Withdrawal, interviews: Sequence[Interview]) -> bool:
        """The id decides, unless there are words to compare and they are another's. A new visit has new words."""
        comparable = [interview for interview in interviews if interview.turns]
        if withdrawal.visits and withdrawal in self.of_dataset:
            comparable = [one for one in comparable if not one.visit or digest(one.visit) in withdrawal.visits]
        return not (withdrawal.fingerprints and comparable) or withdrawal.is_echoed_by(comparable)

    def _save(self) -> None:
        self._all += [withdrawal for withdrawal in self.of_dataset if withdrawal not in self._all]
        for path in self._paths:
            listed = self.of_dataset if path.name == WITHDRAWALS else self._all
            write_private(path, json.dumps({"format_version": WITHDRAWALS_FORMAT, "people": list(map(asdict, listed))}))


def _read(paths: Iterable[Path]) -> list[Withdrawal]:
    withdrawals: list[Withdrawal] = []
    for path in filter(Path.exists, paths):
        try:
            stored = json.loads(path.read_bytes())
            check_format(stored["format_version"], WITHDRAWALS_FORMAT, path)
            listed = [Withdrawal(**fields) for fields in upgrade.withdrawals(stored)]
        except (json.JSONDecodeError, UnicodeDecodeError, TypeError, KeyError):
            raise DsgError(
                f"{path}, which lists the people who withdrew, is damaged. Restore it, or delete it and take those "
                "people out of the source."
            ) from None
        withdrawals += [withdrawal for withdrawal in listed if withdrawal not in withdrawals]
    return withdrawals
