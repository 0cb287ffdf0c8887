"""The page on one person's visits. It quotes nobody: the words are in each visit's report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from datasets_dsg.languages.wording import wording
from datasets_dsg.runtime.store import digest
from modeling_dsg.scales import ITEMS

from ..assessment.record import GRAVITIES, Assessment
from .change import changes, in_order, status_of
from .numbers import ShownScale
from .page import TEMPLATES
from .reviewed import Review

PEOPLE = "people"


@dataclass(frozen=True)
class Visit:
    review: Review
    title: str
    # Its report, from this page.
    link: str
    shown: ShownScale

    @property
    def report(self) -> Assessment:
        return self.review.report

    def status(self, item: str) -> str:
        return status_of(self.review, item)


def page_name(person: str) -> str:
    """Within the reports' folder."""
    return f"{PEOPLE}/{digest(person)[:16]}.html"


def person_page(reviews: Sequence[Review], links: Mapping[str, str]) -> str:
    """`links` gives the file name of each id's page in the reports' folder."""
    reviews = in_order(reviews)
    latest, titles = reviews[-1].report, [own.report.visit for own in reviews]
    is_titled = all(titles) and len(set(titles)) == len(titles)
    visits = {
        report.id: Visit(
            review,
            report.visit if is_titled else report.id,
            f"../{links[report.id]}",
            ShownScale(report.outcome, latest.language),
        )
        for review in reviews
        for report in [review.report]
    }
    flagged = [visit for visit in visits.values() if visit.review.gravity != "not found"]
    return TEMPLATES.get_template("person.html").render(
        person=latest.person,
        visits=visits,
        flagged=sorted(flagged, key=lambda visit: GRAVITIES.index(visit.review.gravity)),
        changes=changes(reviews),
        charted=[visit for visit in visits.values() if visit.report.outcome == latest.outcome],
        items=ITEMS,
        latest=latest,
        shown=visits[latest.id].shown,
        language=latest.language,
        say=wording(latest.language),
        tell=wording(latest.language, "person"),
    )
