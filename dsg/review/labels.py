"""Reviewers' decisions as a table of human labels, and how far they agree with the model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from modeling_dsg.scales import ITEMS

from ..report.corrections import Correction
from ..report.reviewed import Review
from ..spreadsheet import csv_text

ALL_ITEMS, FLAG = "all items", "flag"
TABLES = ("labels.csv", "agreement.csv")


@dataclass(frozen=True)
class Label:
    id: str
    person: str
    visit: str
    signed: bool
    # "item", "flag" or "finding".
    kind: str
    item: str
    model: str
    human: str
    reviewer: str
    at: str
    # The rest are a finding's.
    decision: str = ""
    time: str = ""
    level: str = ""
    turn: int | None = None
    start: int | None = None
    end: int | None = None
    words: str = ""


@dataclass(frozen=True)
class Agreement:
    about: str
    labels: int
    agreed: int
    share: float
    # Cohen's. None where both gave one and the same answer throughout.
    kappa: float | None


def labels_of(review: Review) -> Iterator[Label]:
    """A signature vouches for every item and the flag. Without one, only what was decided is a label."""
    report, signature = review.report, review.signature

    def label(kind: str, item: str, model: str, human: str, by: Correction) -> Label:
        at = by.at.isoformat(timespec="seconds")
        return Label(report.id, report.person, report.visit, bool(signature), kind, item, model, human, by.by, at)

    for item in report.items:
        if correction := review.status_correction(item.name) or signature:
            yield label("item", item.name, item.status, review.status(item.name), correction)
    if signature:
        yield label(FLAG, "self_harm", report.self_harm_level, review.level, signature)
    for own in review.findings:
        if own.verdict:
            found = own.finding
            model, human = found.status if own.by_model else "", "" if own.state == "rejected" else found.status
            yield replace(
                label("finding", found.item, model, human, own.verdict),
                decision=own.state,
                words=own.words,
                **{name: getattr(found, name) for name in ("time", "level", "turn", "start", "end")},
            )


def agreement(labels: Sequence[Label]) -> list[Agreement]:
    """On signed interviews only: elsewhere an item gets a label mostly when it is corrected."""
    signed = [own for own in labels if own.signed]
    items = [own for own in signed if own.kind == "item"]
    groups = {name: [own for own in items if own.item == name] for name in ITEMS}
    groups |= {ALL_ITEMS: items, FLAG: [own for own in signed if own.kind == FLAG]}
    return [_agreement(about, group) for about, group in groups.items() if group]


def _agreement(about: str, labels: Sequence[Label]) -> Agreement:
    model, human = Counter(own.model for own in labels), Counter(own.human for own in labels)
    agreed = sum(own.model == own.human for own in labels)
    share, by_chance = agreed / len(labels), sum(model[answer] * human[answer] for answer in model) / len(labels) ** 2
    return Agreement(
        about, len(labels), agreed, share, (share - by_chance) / (1 - by_chance) if by_chance < 1 else None
    )


def all_labels(reviews: Iterable[Review]) -> list[Label]:
    return [label for review in reviews for label in labels_of(review)]


def tables(labels: Sequence[Label]) -> dict[str, str]:
    """CSV by file name."""
    rows = (list(map(asdict, labels)), list(map(asdict, agreement(labels))))
    return {name: csv_text(own) for name, own in zip(TABLES, rows, strict=True) if own}
