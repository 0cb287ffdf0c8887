"""What changed between a person's visits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from .reviewed import Review

Trend = Literal[
    "worse", "better", "within_error", "no_estimate", "other_model", "trained_on", "missing_inputs", "no_margin"
]
Course = Literal["appeared", "first_mentioned", "went", "not_mentioned", "stayed"]


@dataclass(frozen=True)
class VisitChange:
    earlier: Review
    later: Review

    @property
    def estimated(self) -> float | None:
        return self._difference(self.earlier.report.prediction, self.later.report.prediction)

    @property
    def measured(self) -> float | None:
        return self._difference(self.earlier.report.label, self.later.report.label)

    @property
    def margin(self) -> float | None:
        return self.later.report.model.error_of_change if self.later.report.model else None

    @property
    def verdict(self) -> Trend:
        """A change is real only beyond the error of the one model that made both estimates."""
        first, second = self.earlier.report.model, self.later.report.model
        if self.earlier.report.prediction is None or self.later.report.prediction is None:
            return "no_estimate"
        if self.estimated is None or (first and first.digest) != (second and second.digest):
            return "other_model"
        if not (first and second and first.digest) or self.margin is None:
            return "no_margin"
        if first.trained_on_this_interview or second.trained_on_this_interview:
            return "trained_on"
        if first.missing_inputs or second.missing_inputs:
            return "missing_inputs"
        if abs(self.estimated) <= self.margin:
            return "within_error"
        return "worse" if self.estimated > 0 else "better"

    @property
    def symptoms(self) -> dict[Course, list[str]]:
        """Silence is no recovery: a symptom has gone only once it is denied."""
        courses: dict[tuple[str, str], Course] = {
            ("denied", "reported"): "appeared",
            ("not discussed", "reported"): "first_mentioned",
            ("unclear", "reported"): "first_mentioned",
            ("not checked", "reported"): "first_mentioned",
            ("reported", "denied"): "went",
            ("reported", "not discussed"): "not_mentioned",
            ("reported", "unclear"): "not_mentioned",
            ("reported", "not checked"): "not_mentioned",
            ("reported", "reported"): "stayed",
        }
        found: dict[Course, list[str]] = {course: [] for course in courses.values()}
        for name, item in self.later.items.items():
            if course := courses.get((self.earlier.items[name].status, item.status)):
                found[course].append(name)
        return {course: items for course, items in found.items() if items}

    def _difference(self, first: float | None, second: float | None) -> float | None:
        if first is None or second is None or self.earlier.report.outcome != self.later.report.outcome:
            return None
        return second - first


def in_order(visits: Sequence[Review]) -> list[Review]:
    return sorted(visits, key=lambda visit: (visit.report.visit_number, visit.report.id))


def changes(visits: Sequence[Review]) -> list[VisitChange]:
    """From each visit to the next. None at all where the source does not say which came first."""
    numbers = {visit.report.visit_number for visit in visits}
    if 0 in numbers or len(numbers) < len(visits):
        return []
    return [VisitChange(*pair) for pair in pairwise(in_order(visits))]
