"""What the index, screen.csv and the terminal say of each interview: no words of anybody's."""

from collections.abc import Iterable, Mapping

from pydantic import BaseModel

from modeling_dsg.scales import Scale, get_scale

from ..assessment.record import GRAVITIES
from .reviewed import Progress, Review

_RAISED = GRAVITIES[: GRAVITIES.index("not checked")]


class Entry(BaseModel, frozen=True):
    # Of its files, without the suffix.
    name: str
    id: str
    person: str
    visit: str
    visit_number: int
    language: str
    simulated: bool
    redacted: bool
    # The model's `Assessment.gravity`, or a graver level that a reviewer gave.
    gravity: str
    has_unchecked: bool
    scale_reference: str
    prediction: float | None
    low: float | None
    high: float | None
    band: str | None
    label: float | None
    progress: Progress
    has_flag: bool
    flag_is_open: bool
    # Its row of screen.csv.
    columns: dict[str, str | bool | int | float | None]

    @classmethod
    def of(cls, name: str, review: Review) -> "Entry":
        report = review.report
        columns = {
            "id": report.id,
            "self_harm": report.self_harm,
            "self_harm_level": report.self_harm_level,
            "estimate": report.prediction,
            "low": report.low,
            "high": report.high,
            **{f"item_{item.name}": item.status for item in report.items},
            "person": report.person,
            "visit": report.visit,
            "unchecked_statements": len(report.unchecked),
            "simulated": report.simulated,
        }
        return cls(
            **{field: getattr(report, field) for field in cls.model_fields if field in type(report).model_fields},
            name=name,
            gravity=review.gravity,
            has_unchecked=bool(report.unchecked),
            scale_reference=report.outcome.reference,
            progress=review.progress,
            has_flag=review.has_flag,
            flag_is_open=review.flag_is_open,
            columns=columns | review.columns(),
        )

    @property
    def scale(self) -> Scale:
        return get_scale(self.scale_reference)

    @property
    def is_flagged(self) -> bool:
        return self.gravity in _RAISED


def gravest_first(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (GRAVITIES.index(entry.gravity), not entry.flag_is_open, entry.id))


def describe_flags(gravities: Mapping[str, str], so_far: bool = False) -> str:
    """From each id's `Assessment.gravity`."""
    ordered = sorted(gravities, key=lambda name: (GRAVITIES.index(gravities[name]), name))
    lines = []
    if flagged := [f"{name} ({gravities[name]})" for name in ordered if gravities[name] in _RAISED]:
        lines.append(f"SELF-HARM FLAG {'so far,' if so_far else 'raised'} for {len(flagged)}: {', '.join(flagged)}")
    if unchecked := [name for name in ordered if gravities[name] == "not checked"]:
        lines.append(f"Self-harm was not checked, or not in full, for {len(unchecked)}: {', '.join(unchecked)}")
    return "\n".join(lines)
