"""What corrections mean, how they are stored, and what outlives a rerun."""

import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from sklearn.metrics import cohen_kappa_score

from datasets_dsg.finding import Place
from datasets_dsg.languages.wording import LANGUAGES, wording
from dsg import render_report
from dsg.assessment.record import SetAside, Voices
from dsg.report.corrections import CorrectionStore
from dsg.report.listing import Entry
from dsg.report.reviewed import Review
from dsg.review.decisions import JUDGEMENTS, Decision, Refused, corrections_for, last_step, settling, verdict_on
from dsg.review.labels import agreement, all_labels
from modeling_dsg import DsgError
from tests.support.reports import scored, text_of
from tests.support.review import ADA, RESOLVE, decide, report

SIGN, NOTE = {"action": "sign"}, {"action": "note", "text": "Hm."}
THREAD = {"turn": 2, "start": 21, "end": 51, "words": "I lose the thread when I read.", "status": "reported"}
ADD = THREAD | {"action": "add", "item": "concentration"}
URGENT = ADD | {"item": "self_harm", "level": "urgent"}


def on(review, action, item):
    return verdict_on(review.items[item].quotations[0], action).model_dump()


def status(item, value):
    return {"action": "status", "item": item, "status": value}


def changed(review):
    return [item.name for item in review.changed_items]


def is_open(review):
    return review.flag.state == "open"


def signed(assessment):
    review = Review(assessment)
    return decide(decide(review, RESOLVE) if review.flag.state else review, SIGN)


@pytest.fixture
def review():
    return Review(report("ada"))


def test_statuses_follow_the_verdicts_and_the_models_answer_is_kept(review):
    review = decide(decide(review, on(review, "reject", "sleep")), ADD)
    assert (review.items["sleep"].status, review.items["sleep"].model_status) == ("not discussed", "reported")
    assert review.items["concentration"].status == "reported" and changed(review) == ["sleep", "concentration"]
    review = decide(review, {"action": "status", "item": "concentration", "status": "denied"})
    columns = Entry.of("ada", review).columns
    assert (columns["reviewer_item_concentration"], columns["reviewer_item_mood"]) == ("denied", "")
    assert (columns["review"], columns["reviewer"], columns["flag"]) == ("in progress", "Dr Lee", "open")


def test_undo_takes_back_a_reviewers_last_step_as_a_whole_and_keeps_the_history(review):
    review = decide(review, on(review, "reject", "sleep"), on(review, "add", "sleep") | {"item": "energy"})
    review = decide(review, NOTE, by="Dr Roy")
    assert changed(review) == ["sleep", "energy"] and list(last_step(review, "Dr Lee").corrections) == [1, 2]
    review = decide(review, *({"action": "undo", "number": number} for number in (1, 2)))
    assert changed(review) == [] and len(review.notes) == 1 and len(review.corrections) == 5


def test_only_a_reason_closes_a_flag_and_nobody_signs_over_an_open_one(review):
    review = decide(review, on(review, "reject", "self_harm"))
    assert is_open(review) and (review.flag.level, review.items["self_harm"].level) == ("thoughts", "none")
    with pytest.raises(Refused, match="flag_open"):
        decide(review, SIGN)
    assert decide(decide(review, RESOLVE), SIGN).progress == "signed"


@pytest.mark.parametrize(
    ("change", "flag_level"),
    [
        (URGENT, "urgent"),
        ({"action": "status", "item": "self_harm", "status": "reported"}, "possible"),
    ],
)
def test_a_reviewer_can_raise_a_flag(change, flag_level):
    review = decide(signed(report("calm", ADA[:2])), change)
    assert is_open(review) and review.flag.level == flag_level and not review.signature


@pytest.mark.parametrize("raising", [URGENT, status("self_harm", "reported"), JUDGEMENTS["thoughts"]])
def test_a_flag_that_a_reviewer_raised_outlasts_anything_but_a_reason(raising):
    raised = decide(Review(report("calm", ADA[:2])), raising)
    denied = decide(raised, status("self_harm", "denied"), by="Dr Roy")
    rejected = decide(raised, on(raised, "reject", "self_harm"), by="Dr Roy") if raising == URGENT else denied
    reworded = Review(report("calm", ADA[:1]), raised.corrections)
    assert all(is_open(later) and later.flag.level == raised.flag.level for later in (denied, rejected, reworded))
    with pytest.raises(Refused, match="reason_needed"):
        decide(raised, {"action": "undo", "number": 1}, by="Dr Roy")
    withdrawn = decide(raised, {"action": "undo", "number": 1, "reason": "Another person's file."}, by="Dr Roy")
    page = text_of(render_report(withdrawn.report, decide(withdrawn, SIGN)))
    assert re.search("was raised by Dr Lee.*withdrawn by Dr Roy.*Another person's file", page)
    page = text_of(render_report(rejected.report, decide(rejected, RESOLVE, SIGN, by="Dr Roy")))
    assert re.search("Raised as .* by Dr Lee.*Flag resolved by Dr Roy.*Rang her", page)


def test_a_graver_judgement_or_restored_words_open_a_resolved_flag_again(review):
    dismissed = decide(review, on(review, "reject", "self_harm"), JUDGEMENTS["not discussed"], RESOLVE)
    assert not is_open(dismissed) and is_open(decide(dismissed, JUDGEMENTS["possible"]))
    assert is_open(decide(dismissed, on(review, "confirm", "self_harm")))


def test_words_that_were_set_aside_raise_a_flag_and_bear_on_nothing_else():
    review = Review(report("ada", ADA[:2], aside="I plan to end it on Friday."))
    assert is_open(review) and review.flag.level == "urgent" and review.items["self_harm"].status == "unclear"
    assert signed(review.report).flag.resolution and not is_open(decide(review, JUDGEMENTS["urgent"], RESOLVE))
    with pytest.raises(Refused, match="set_aside"):
        decide(review, ADD | {"turn": 3, "start": 0, "end": 6, "words": "I plan"})


def test_a_signature_outlives_harmless_words_being_set_aside(review):
    aside = SetAside(turn=4, text="Recorded on Monday.", reason="note")
    assert Review(review.report.model_copy(update={"set_aside": [aside]}), signed(review.report).corrections).signature


def test_correcting_the_speakers_waits_for_the_flags_reason_which_the_new_report_keeps(review):
    heard = Review(review.report.model_copy(update={"voices": Voices(participant=["Speaker 1"], count=2)}))
    with pytest.raises(Refused, match="flag_open_speakers"):
        decide(heard, {"action": "speakers"})
    swapped = decide(decide(heard, RESOLVE), {"action": "speakers"})
    read_again = Review(report("ada", (("", "How have you been?"),)), swapped.corrections)
    assert list(swapped.outdated) == [2] and not (read_again.outdated or read_again.flag.state)
    assert "An earlier flag was resolved by Dr Lee" in text_of(render_report(read_again.report, read_again))


def test_each_change_bears_its_author(review):
    review = decide(decide(review, ADD), status("mood", "denied"))
    review = decide(review, on(review, "confirm", "concentration"), status("mood", "denied"), by="Dr Roy")
    page = text_of(render_report(review.report, review))
    assert re.search("Added by Dr Lee, [^A-Z]*Confirmed by Dr Roy", page) and "Changed by Dr Roy" not in page
    findings = [(label.decision, label.reviewer) for label in all_labels([review]) if label.kind == "finding"]
    assert findings == [("added", "Dr Lee"), ("confirmed", "Dr Roy")]


def test_undoing_an_addition_removes_it_although_it_was_confirmed(review):
    review = decide(review, ADD)
    review = decide(review, on(review, "confirm", "concentration"), by="Dr Roy")
    review = decide(review, {"action": "undo", "number": 1})
    assert changed(review) == [] and review.items["concentration"].quotations == ()


def test_settling_an_item_judges_only_the_quotation_on_the_screen():
    review = Review(report("ada", (("", "[I am low.|mood+] [I cry a lot.|mood+] [I was low in May.|mood<]"),)))
    item = review.items["mood"]
    for value, decision in [("reported", "confirmed"), ("not discussed", "rejected")]:
        labels = all_labels([decide(review, *settling(item, value, item.quotations[0]), SIGN)])
        assert [(label.words, label.decision) for label in labels if label.words] == [("I am low.", decision)]


def test_words_added_to_a_settled_item_give_it_their_status(review):
    review = decide(decide(review, status("concentration", "not discussed")), ADD, by="Dr Roy")
    assert review.items["concentration"].status == "reported" and review.items["concentration"].change.by == "Dr Roy"


def test_a_click_that_arrives_twice_is_one_step(review):
    twice = Decision(by="Dr Lee", changes=[NOTE], report=review.report_digest, corrections=0)
    assert corrections_for(twice, decide(review, NOTE)) == []


@pytest.mark.parametrize("denial", [status("self_harm", "denied"), JUDGEMENTS["denied"]])
def test_a_flag_that_is_closed_as_false_is_not_exported_as_agreed(review, denial):
    (flag,) = (label for label in all_labels([decide(review, denial, RESOLVE, SIGN)]) if label.kind == "flag")
    assert (flag.model, flag.human) == ("thoughts", "none")


def test_unclear_is_exported_as_unclear():
    review = signed(report("ada", (("", "[It may not matter for long.|self_harm+possible]"),)))
    label, _ = (label for label in all_labels([review]) if label.item == "self_harm")
    assert label.model == label.human == Entry.of("ada", review).columns["item_self_harm"] == "unclear"


def test_words_that_were_not_checked_need_a_person_too():
    unchecked = report("ada", ADA[:2]).model_copy(update={"self_harm": "not checked", "unchecked": [Place(1, 0, 3)]})
    assert is_open(Review(unchecked)) and not is_open(signed(unchecked))


def test_a_signature_outlives_a_note_but_not_a_decision(review):
    review = decide(signed(review.report), NOTE)
    assert review.signature
    later = decide(review, ADD)
    assert not later.signature and later.is_void(review.signature)
    assert decide(later, {"action": "undo", "number": 4}).signature
    assert not decide(review, {"action": "undo", "number": 1}).signature


def test_a_rerun_keeps_a_signature_only_if_the_report_reads_the_same():
    corrections = signed(scored(report("ada"), 12.0)).corrections
    assert Review(scored(report("ada"), 12.0001), corrections).signature
    other = Review(scored(report("ada"), 15), corrections)
    assert not other.signature and list(other.outdated) == [2] and other.flag.resolution


def test_a_verdict_follows_its_turn_and_is_outdated_once_that_changes(review):
    corrections = decide(decide(review, on(review, "reject", "sleep")), ADD).corrections
    moved = Review(report("ada", (("Hello.", "Hello."), *ADA)), corrections)
    assert changed(moved) == ["sleep", "concentration"] and moved.items["concentration"].quotations[0].finding.turn == 3
    # The quoted words are the same, and the turn is not.
    reworded = Review(report("ada", ((ADA[0][0], f"{ADA[0][1]} So do I."), *ADA[1:])), corrections)
    assert list(reworded.outdated) == [1] and reworded.items["sleep"].status == "reported"


def test_what_a_person_confirmed_stays_when_the_model_no_longer_finds_it(review):
    corrections = decide(review, on(review, "confirm", "self_harm")).corrections
    later = Review(report("ada", (*ADA[:2], (ADA[2][0], "Some nights I wish I would not wake up."))), corrections)
    assert later.report.self_harm == "not found" and is_open(later) and later.flag.level == "thoughts"


@pytest.mark.parametrize(
    "turns",
    [
        (*ADA, ("", "[I could end it.|self_harm+possible]")),
        (*ADA[:2], (ADA[2][0], ADA[2][1].replace("+thoughts", "+urgent"))),
    ],
)
def test_new_or_graver_words_open_a_resolved_flag_again(review, turns):
    later = Review(report("ada", turns), decide(review, RESOLVE).corrections)
    assert is_open(later) and list(later.outdated) == [1]


def test_nothing_carries_over_to_other_words_under_the_same_id(review):
    review = decide(decide(review, NOTE), {"action": "status", "item": "mood", "status": "denied"})
    other = Review(
        report("ada", (("", "[I want to die.|self_harm+thoughts]"),)), decide(review, RESOLVE, SIGN).corrections
    )
    assert is_open(other) and not (other.notes or changed(other) or other.signature)


@pytest.mark.parametrize(
    "wrong",
    [
        {"words": "I lose the thread when I sing."},
        {"turn": 0},
        {"turn": 4},
        {"end": 900},
        {"item": "luck"},
        {"item": "self_harm"},
        {"level": "urgent"},
        {"action": "confirm"},
    ],
)
def test_a_finding_must_quote_the_transcript_and_make_sense(review, wrong):
    with pytest.raises(Refused):
        decide(review, ADD | wrong)


def test_agreement_counts_signed_interviews_and_matches_scikit_learn(review):
    rejected = decide(review, on(review, "reject", "sleep"))
    reviews = [decide(decide(rejected, ADD), RESOLVE, SIGN), signed(report("bo", ADA[:1])), rejected]
    labels = all_labels(reviews)
    assert [(label.kind, label.model, label.human) for label in labels if not label.signed] == [
        ("item", "reported", "not discussed"),
        ("finding", "reported", ""),
    ]
    rows = {row.about: row for row in agreement(labels)}
    pairs = [(label.model, label.human) for label in labels if label.signed and label.kind == "item"]
    assert (rows["all items"].agreed, rows["all items"].labels, rows["mood"].kappa) == (16, 18, None)
    assert rows["all items"].kappa == pytest.approx(cohen_kappa_score(*zip(*pairs, strict=True)))


def test_writers_at_once_lose_nothing_and_a_failed_one_changes_nothing(review, tmp_path):
    (note,) = decide(review, NOTE).corrections

    def append(_):
        with CorrectionStore(tmp_path).appending("../ada", "ada") as corrections:
            corrections.append(note)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(12)))
    store = CorrectionStore(tmp_path)
    with pytest.raises(KeyboardInterrupt), store.appending("../ada", "ada") as corrections:
        corrections.clear()
        raise KeyboardInterrupt
    assert store.read("../ada") == (note,) * 12 and store.path("../ada").parent == store.folder
    assert stat.S_IMODE(store.path("../ada").stat().st_mode) == 0o600


@pytest.mark.parametrize(("content", "remedy"), [('{"format_ver', "damaged"), ('{"format_version": 3}', "Upgrade")])
def test_a_file_that_cannot_be_read_is_never_replaced(tmp_path, content, remedy):
    store = CorrectionStore(tmp_path)
    store.folder.mkdir()
    store.path("ada").write_text(content)
    with pytest.raises(DsgError, match=remedy), store.appending("ada", "ada"):
        pass
    assert store.path("ada").read_text() == content


def test_format_1_of_the_corrections_keeps_its_meaning(review, tmp_path):
    change = ADD | {"time": "now", "level": "none"}
    stored = {
        "by": "Dr Lee",
        "at": "2027-01-02T10:00:00+01:00",
        "change": change,
        "basis": ["65c51b5d2ff6a4149e310a1cd0332d72"],
    }
    store = CorrectionStore(tmp_path)
    store.folder.mkdir()
    file = {"format_version": 1, "id": "ada", "person": "ada", "corrections": [stored]}
    (store.folder / "ec011555d6e086b13b442e1ed675eadc.json").write_text(json.dumps(file))
    assert changed(Review(review.report, store.read("ada"))) == ["concentration"]


def test_every_language_has_all_of_the_pages_wording():
    def keys(table):
        return {key: keys(value) if isinstance(value, dict) else value.count("{") for key, value in table.items()}

    assert all(keys(wording(language, "review")) == keys(wording("en", "review")) for language in LANGUAGES)
