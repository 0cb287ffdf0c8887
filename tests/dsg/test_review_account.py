"""Two reviewers take seeded random steps. Every view of the review must tell the same story after each."""

import random
import re
from types import SimpleNamespace

import pytest

from datasets_dsg.languages.wording import wording
from dsg import render_report
from dsg.report.corrections import StatusChange, Undo
from dsg.report.listing import Entry
from dsg.report.reviewed import Review
from dsg.review.decisions import JUDGEMENTS, Refused, last_step, settling, verdict_on
from dsg.review.labels import all_labels
from dsg.review.pages import Viewer, interview_page
from dsg.review.queue import Filters
from tests.support.reports import text_of
from tests.support.review import ADA, decide, report

REVIEWERS = ("Dr Lee", "Dr Roy")
STATUSES = ("reported", "denied", "not discussed")
UNCLEAR = (("", "[It may not matter for long.|self_harm+possible] [I would never do it.|self_harm-]"),)
PAST = (("", "[I cut myself at school.|self_harm<past] [Not these days.|self_harm-]"),)
REPORTS = [
    report("flagged"),
    report("calm", ADA[:2]),
    report("unclear", (*ADA[:2], *UNCLEAR)),
    report("past", (*ADA[:2], *PAST)),
    report("aside", ADA[:2], aside="I plan to end it on Friday."),
]


def random_step(review, choose):
    item = review.items[choose.choice(["self_harm", "self_harm", "mood", "sleep", "concentration"])]
    quotation = choose.choice(item.quotations or [None])
    level = choose.choice(["urgent", "possible", "past"]) if item.name == "self_harm" else "none"
    words = {"turn": 1, "start": 0, "end": 10, "words": "Not great.", "item": item.name, "status": "reported"}
    added = words | {"action": "add", "level": level, "time": "past" if level == "past" else "now"}
    judgement, resolve = choose.choice(list(JUDGEMENTS.values())), {"action": "resolve", "text": "Rang her."}
    steps = [[added], [judgement], [judgement, resolve], [resolve], [{"action": "sign"}], [{"action": "sign"}]]
    steps += [[StatusChange(item=item.name, status=choose.choice(STATUSES))], [{"action": "note", "text": "Hm."}]]
    if item.name != "self_harm":
        steps.append(settling(item, choose.choice(STATUSES), quotation))
    if quotation:
        steps += [[verdict_on(quotation, action)] for action in ("confirm", "reject")]
    for step in choose.sample(review.steps, min(2, len(review.steps))):
        steps.append([Undo(number=n, reason=choose.choice([None, "Mistaken."])) for n in step.corrections])
    return choose.choice(steps)


def walk(seed, steps):
    """Yields the review before and after each step that is accepted, and who took it."""
    choose, review = random.Random(seed), Review(REPORTS[seed % len(REPORTS)])
    for _ in range(steps):
        by = choose.choice(REVIEWERS)
        try:
            after = decide(review, *random_step(review, choose), by=by)
        except Refused:
            continue
        yield review, after, by
        review = after


def state(review):
    return review.items, review.flag, review.notes, review.signature, all_labels([review]), Entry.of("a", review)


def statuses_in(page, attribute):
    """By item, as the page words them."""
    names = {title: status for status, title in wording("en")["statuses"].items()}
    found = re.findall(rf'{attribute}="item-(\w+)".*?class="status [^"]*">(.*?)<', page, re.DOTALL)
    return {item: names[title] for item, title in found}


@pytest.mark.parametrize("seed", range(15))
def test_the_screen_the_print_the_report_and_both_tables_agree(seed):
    for _, review, _ in walk(seed, 16):
        nothing = dict.fromkeys(("recording", "is_added", "can_correct_speakers"), lambda _: None)
        workspace = SimpleNamespace(review=lambda _, now=review: now, visits_of=lambda _: [], **nothing)
        page = interview_page(workspace, "", Filters(), Viewer("Dr Lee", ""))
        screen, _, printed = page.partition("</main>")[0].partition('<div id="printed">')
        static = render_report(review.report, review).partition("<body>")[2]
        assert text_of(printed) == text_of(static)

        row, labels, statuses = Entry.of("a", review).columns, all_labels([review]), statuses_in(static, "id")
        assert len(statuses) == 9 and statuses_in(screen, "id") == statuses
        assert {name: row[f"reviewer_item_{name}"] or row[f"item_{name}"] for name in statuses} == statuses
        items = {label.item: (label.model, label.human) for label in labels if label.kind == "item"}
        judged = [name for name in statuses if row[f"reviewer_item_{name}"]]
        assert items == {name: (row[f"item_{name}"], statuses[name]) for name in judged}
        assert all(label.human == row["reviewer_self_harm_level"] for label in labels if label.kind == "flag")

        assert ('id="flag"' in screen) == ('id="flag"' in static) == bool(row["flag"])
        assert ('id="resolve"' in screen) == (row["flag"] == "open")
        assert ("Flag resolved" in screen) == ("Flag resolved" in static) == (row["flag"] == "resolved")
        assert ("Signed off" in screen) == ("Signed off" in static) == (row["review"] == "signed")
        for label in (label for label in labels if label.kind == "finding"):
            assert re.search(f"{re.escape(label.words)}.*{label.decision.title()} by {label.reviewer}", text_of(static))


@pytest.mark.parametrize("seed", range(40))
def test_undo_restores_the_state_and_changes_bear_their_author_and_flags_close_only_with_a_reason(seed):
    for before, after, by in walk(seed, 40):
        made = after.corrections[len(before.corrections) :]
        assert {correction.by for correction in made} == {by}
        reasons = [c for c in made if c.change.action == "resolve" or getattr(c.change, "reason", None)]
        if before.flag.state == "open" != after.flag.state or before.flag.state != "" == after.flag.state:
            assert reasons and "Dr" in text_of(render_report(after.report, after))
        if after.signature and not before.signature and made[0].change.action == "sign":
            assert after.flag.state != "open"
        if made[0].change.action == "undo":
            assert {step.undo.by for step in after.steps if step.undo in made} == {by}
            continue
        for name, item in after.items.items():
            assert (item.change is None) == (item.status == item.model_status)
            if item.change:
                assert item.change.by == (
                    by if item.status != before.items[name].status else before.items[name].change.by
                )
        undone = decide(after, *(Undo(number=n, reason="Slip.") for n in last_step(after, by).corrections), by=by)
        assert state(undone) == state(before)
