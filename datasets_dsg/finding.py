"""What an interview's one reading found. The item table, the flag, the summaries and the score all rest on it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

Status = Literal["reported", "denied", "not discussed"]
Time = Literal["now", "past"]
Level = Literal["urgent", "thoughts", "possible", "past", "none"]
Flag = Literal["raised", "not checked", "not found"]
# Both gravest first.
LEVELS: tuple[Level, ...] = get_args(Level)
FLAGS: tuple[Flag, ...] = get_args(Flag)


@dataclass(frozen=True)
class Place:
    """Characters `start:end` of one of the participant's turns, which are counted from 1."""

    turn: int
    start: int
    end: int


@dataclass(frozen=True)
class Finding(Place):
    item: str
    status: Status
    time: Time
    probability: float
    # Other than "none" only for talk of self-harm.
    level: Level = "none"


@dataclass(frozen=True)
class Findings:
    found: tuple[Finding, ...] = ()
    # Statements in a language that the finder has not been measured on.
    unchecked: tuple[Place, ...] = ()
    # For each of the nine items, the chance that it is reported, also where that is too low for a finding.
    item_chances: tuple[float, ...] = ()
    # The models and the method's version, as JSON.
    found_by: str = ""
    # Talk of self-harm in what was set aside. Here `turn` counts those texts. It bears only on the flag.
    aside_flags: tuple[Finding, ...] = ()
    # The interview's language code, if that language is not supported. No symptom then has a status.
    foreign_language: str = ""

    def status(self, item: str) -> Status:
        """Only the present counts. A report outranks a denial: people say "fine" and then describe the symptom."""
        present = (finding for finding in self.found if finding.item == item and finding.time == "now")
        said = {finding.status for finding in present if finding.level != "possible"}
        return "reported" if "reported" in said else "denied" if "denied" in said else "not discussed"

    def supporting(self, item: str) -> list[Finding]:
        """The findings that give the item its status, the most certain first."""
        wanted = item, self.status(item), "now"
        found = (finding for finding in self.found if (finding.item, finding.status, finding.time) == wanted)
        return sorted(found, key=lambda finding: -finding.probability)

    def earlier(self, item: str) -> list[Finding]:
        return [finding for finding in self.found if finding.item == item and finding.time == "past"]

    @property
    def flagged(self) -> list[Finding]:
        """The talk of self-harm in the turns, gravest first."""
        raised = (finding for finding in self.found if finding.level != "none")
        return sorted(raised, key=lambda finding: (LEVELS.index(finding.level), -finding.probability))

    @property
    def level(self) -> Level:
        levels = {finding.level for finding in (*self.found, *self.aside_flags)}
        gravest = next(level for level in LEVELS if level in levels or level == "none")
        # Nothing shows that past thoughts are over until they are denied.
        return "possible" if gravest == "past" and self.status("self_harm") != "denied" else gravest

    @property
    def flag(self) -> Flag:
        return "raised" if self.level != "none" else "not checked" if self.unchecked else "not found"

    def columns(self) -> dict[str, Any]:
        return {
            "findings": list(map(asdict, self.found)),
            "unchecked": list(map(asdict, self.unchecked)),
            "item_chances": list(self.item_chances),
            "found_by": self.found_by,
            "aside_flags": list(map(asdict, self.aside_flags)),
            "foreign_language": self.foreign_language,
        }

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Findings | None":
        if not row.get("found_by"):
            return None
        found = tuple(Finding(**fields) for fields in row["findings"])
        unchecked = tuple(Place(**place) for place in row["unchecked"])
        aside_flags = tuple(Finding(**fields) for fields in row.get("aside_flags") or ())
        language = row.get("foreign_language") or ""
        return cls(found, unchecked, tuple(row["item_chances"]), row["found_by"], aside_flags, language)
