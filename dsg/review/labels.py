"""Reviewers' decisions as a table of human labels, and how far they agree with the model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from modeling_dsg.scales import ITEMS

from ..report.corrections import Correction
from ..report.reviewed import SELF_HARM, Review
from ..spreadsheet import csv_for_excel

ALL_ITEMS, FLAG = "all items", "flag"
TABLES = ("labels.csv", "agreement.csv")


@dataclass(frozen=True)
class HumanLabel:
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


def labels_of(review: Review) -> Iterator[HumanLabel]:
    """A signature vouches for every item and the flag. A finding is a label only if somebody judged its very words."""
    report, is_signed = review.report, review.signature is not None

    def label(kind: str, item: str, model: str, human: str, by: Correction) -> HumanLabel:
        at = by.at.isoformat(timespec="seconds")
        return HumanLabel(report.id, report.person, report.visit, is_signed, kind, item, model, human, by.by, at)

    for name, by in review.judged_items.items():
        yield label("item", name, review.items[name].model_status, review.items[name].status, by)
    if review.signature:
        self_harm = review.items[SELF_HARM]
        yield label(FLAG, SELF_HARM, report.self_harm_level, self_harm.level, self_harm.decision or review.signature)
    for quotation in review.quotations:
        found, is_rejected = quotation.finding, quotation.state == "rejected"
        model, human = found.status if quotation.by_model else "", "" if is_rejected else found.status
        decisions = {"added": None if is_rejected else quotation.addition}
        decisions["rejected" if is_rejected else "confirmed"] = quotation.verdict
        for decision, correction in decisions.items():
            if correction:
                yield replace(
                    label("finding", found.item, model, human, correction),
                    decision=decision,
                    words=quotation.words,
                    **{name: getattr(found, name) for name in ("time", "level", "turn", "start", "end")},
                )


def agreement(labels: Sequence[HumanLabel]) -> list[Agreement]:
    """On signed interviews only, and on what the model had checked."""
    signed = [label for label in labels if label.signed and label.model != "not checked"]
    items = [label for label in signed if label.kind == "item"]
    groups = {name: [label for label in items if label.item == name] for name in ITEMS}
    groups |= {ALL_ITEMS: items, FLAG: [label for label in signed if label.kind == FLAG]}
    return [_agreement(about, group) for about, group in groups.items() if group]


def _agreement(about: str, labels: Sequence[HumanLabel]) -> Agreement:
    model, human = Counter(label.model for label in labels), Counter(label.human for label in labels)
    agreed = sum(label.model == label.human for label in labels)
    share, by_chance = agreed / len(labels), sum(model[answer] * human[answer] for answer in model) / len(labels) ** 2
    return Agreement(
        about, len(labels), agreed, share, (share - by_chance) / (1 - by_chance) if by_chance < 1 else None
    )


def all_labels(reviews: Iterable[Review]) -> list[HumanLabel]:
    return [label for review in reviews for label in labels_of(review)]


def tables(labels: Sequence[HumanLabel]) -> dict[str, str]:
    """CSV by file name."""
    rows = (list(map(asdict, labels)), list(map(asdict, agreement(labels))))
    return {name: csv_for_excel(table) for name, table in zip(TABLES, rows, strict=True) if table}
