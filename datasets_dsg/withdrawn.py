"""The people whom `dsg forget` removed, and whom no later reading of their source takes in again."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from modeling_dsg.errors import DsgError, check_format

from .private_files import write_private
from .runtime.store import cache_folder, digest

RECORD = ".dsg-withdrawn.json"
RECORD_FORMAT = 1


def _records(data: Path, origins: Iterable[str]) -> list[Path]:
    """One travels with the dataset. The cache's holds for the same source under any other --out."""
    return [data / RECORD, *(cache_folder() / "withdrawn" / f"{digest(origin)}.json" for origin in origins)]


@dataclass(frozen=True)
class Withdrawn:
    """Each person with their interviews' ids, all as digests, since an id can be a name."""

    people: dict[str, list[str]]

    @classmethod
    def read(cls, data: Path, *origins: str) -> "Withdrawn":
        people: dict[str, list[str]] = {}
        for path in filter(Path.exists, _records(data, origins)):
            try:
                record = json.loads(path.read_bytes())
                check_format(record["format_version"], RECORD_FORMAT, path)
                people |= record["people"]
            except (json.JSONDecodeError, UnicodeDecodeError, TypeError, KeyError):
                raise DsgError(
                    f"{path}, which lists the people who withdrew, is damaged. Restore it, or delete it and take "
                    "those people out of the source."
                ) from None
        return cls(people)

    def write(self, data: Path, *origins: str) -> None:
        for path in _records(data, origins):
            write_private(path, json.dumps({"format_version": RECORD_FORMAT, "people": self.people}, indent=1))

    @property
    def key(self) -> str:
        return digest(self.people)

    def covers(self, interview_id: str, person: str = "") -> bool:
        """By the interview's id too, which stays when another --person-column is chosen."""
        own = digest(interview_id)
        return digest(person or interview_id) in self.people or any(own in ids for ids in self.people.values())

    def adding(self, person: str, interview_ids: Iterable[str]) -> "Withdrawn":
        ids = {*self.people.get(digest(person), ()), *map(digest, interview_ids)}
        return Withdrawn(self.people | {digest(person): sorted(ids)})

    def without(self, person: str) -> "Withdrawn":
        return Withdrawn({own: ids for own, ids in self.people.items() if own != digest(person)})
