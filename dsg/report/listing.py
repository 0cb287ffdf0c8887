"""What the index, screen.csv and the terminal say of each interview: no words of anybody's."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cache

from pydantic import BaseModel

from modeling_dsg.scales import Scale, get_scale

from ..assessment.record import FLAG_ORDER
from .reviewed import SELF_HARM, Progress, Review

_RAISED = FLAG_ORDER[: FLAG_ORDER.index("not checked")]
_Cell = str | bool | int | float | None


class Entry(BaseModel, frozen=True):
    # Of its files, without the suffix.
    name: str
    id: str
    person: str
    visit: str
    visit_number: int
    # Of its page.
    language: str
    simulated: bool
    redacted: bool
    # The model's `Assessment.flag_level`, or a graver level that a reviewer gave.
    flag_level: str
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
    reported_items: list[str]
    # Its row of screen.csv.
    columns: dict[str, _Cell]

    @classmethod
    def of(cls, name: str, review: Review) -> "Entry":
        report = review.report
        shared = (cls.model_fields.keys() & type(report).model_fields.keys()) - {"language"}
        return cls(
            **{field: getattr(report, field) for field in shared},
            name=name,
            language=report.page_language,
            flag_level=review.flag.level,
            has_unchecked=bool(report.unchecked) or report.self_harm == "not checked" or not report.is_supported,
            scale_reference=report.outcome.reference,
            progress=review.progress,
            has_flag=bool(review.flag.state),
            flag_is_open=review.flag.state == "open",
            reported_items=[item.name for item in review.items.values() if item.status == "reported"],
            columns=_model_columns(review) | _reviewer_columns(review),
        )

    @property
    def scale(self) -> Scale:
        return get_scale(self.scale_reference)

    @property
    def is_flagged(self) -> bool:
        return self.flag_level in _RAISED


def _model_columns(review: Review) -> dict[str, _Cell]:
    report = review.report
    return {
        "id": report.id,
        "self_harm": report.self_harm,
        "self_harm_level": report.self_harm_level,
        "estimate": report.prediction,
        "low": report.low,
        "high": report.high,
        **{f"item_{item.name}": item.model_status for item in review.items.values()},
        "person": report.person,
        "visit": report.visit,
        "unchecked_statements": len(report.unchecked),
        "simulated": report.simulated,
    }


def _reviewer_columns(review: Review) -> dict[str, _Cell]:
    """A cell is empty where no person has said anything."""
    last = review.signature or next(reversed(review.standing.values()), None)
    judged = review.judged_items
    return {
        "review": review.progress,
        "reviewer": last.by if last else "",
        "reviewed_at": last.at.isoformat(timespec="seconds") if last else "",
        "flag": review.flag.state,
        "reviewer_self_harm_level": review.items[SELF_HARM].level if SELF_HARM in judged else "",
        **{f"reviewer_item_{name}": item.status if name in judged else "" for name, item in review.items.items()},
        "outdated_corrections": len(review.outdated),
    }


@cache
def natural_key(name: str) -> tuple[str | int, ...]:
    """Sorts P2 before P10, whatever the case or the width of the letters."""
    parts = re.split(r"([0-9]{1,18})", unicodedata.normalize("NFKC", name).casefold())
    return tuple(int(part) if index % 2 else part for index, part in enumerate(parts))


def gravest_first(entries: Iterable[Entry]) -> list[Entry]:
    """Open flags by level, then the resolved ones, then the rest."""
    return sorted(
        entries, key=lambda entry: (not entry.flag_is_open, FLAG_ORDER.index(entry.flag_level), natural_key(entry.id))
    )


def describe_flags(flag_levels: Mapping[str, str], so_far: bool = False) -> str:
    """From each id's `Assessment.flag_level`."""
    ordered = sorted(flag_levels, key=lambda name: (FLAG_ORDER.index(flag_levels[name]), natural_key(name)))
    lines = []
    if flagged := [f"{name} ({flag_levels[name]})" for name in ordered if flag_levels[name] in _RAISED]:
        lines.append(f"SELF-HARM FLAG {'so far,' if so_far else 'raised'} for {len(flagged)}: {', '.join(flagged)}")
    if unchecked := [name for name in ordered if flag_levels[name] == "not checked"]:
        lines.append(f"Self-harm was not checked, or not in full, for {len(unchecked)}: {', '.join(unchecked)}")
    return "\n".join(lines)
