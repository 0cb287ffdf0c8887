"""The page on one person's visits. It quotes nobody: the words are in each visit's report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from datasets_dsg.languages.wording import wording
from datasets_dsg.runtime.store import digest
from modeling_dsg.scales import ITEMS

from ..assessment.record import FLAG_ORDER, Assessment, statement_key
from .change import changes, in_order
from .numbers import ShownScale
from .page import TEMPLATES, wording_context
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


def page_name(person: str) -> str:
    """Within the reports' folder."""
    return f"{PEOPLE}/{digest(person)[:16]}.html"


def visits_context(reviews: Sequence[Review], links: Mapping[str, str], language: str = "") -> dict[str, object]:
    """What visits.html draws on. `links` gives the address of each id's report."""
    reviews = in_order(reviews)
    reports = [review.report for review in reviews]
    latest, titles = reports[-1], [report.visit for report in reports]
    language = language or latest.page_language
    is_titled = all(titles) and len(set(titles)) == len(titles)
    visits = {
        report.id: Visit(
            review, report.visit if is_titled else report.id, links[report.id], ShownScale(report.outcome, language)
        )
        for review, report in zip(reviews, reports, strict=True)
    }
    flagged = [visit for visit in visits.values() if visit.review.flag.state]
    flagged.sort(key=lambda visit: (visit.review.flag.state != "open", FLAG_ORDER.index(visit.review.flag.level)))
    has_score = any(report.prediction is not None for report in reports)
    return wording_context(language) | {
        "person": latest.person,
        "visits": visits,
        "flagged": flagged,
        "changes": changes(reviews),
        "charted": [visit for visit in visits.values() if visit.report.outcome == latest.outcome],
        "items": ITEMS,
        "statement": wording(language)[statement_key(latest.outcome, has_score)],
        "shown": visits[latest.id].shown,
        "about": wording(language, "person"),
    }


def person_page(reviews: Sequence[Review], links: Mapping[str, str]) -> str:
    """`links` gives the file name of each id's page in the reports' folder."""
    addresses = {interview_id: f"../{quote(name)}" for interview_id, name in links.items()}
    return TEMPLATES.get_template("person.html").render(visits_context(reviews, addresses))
