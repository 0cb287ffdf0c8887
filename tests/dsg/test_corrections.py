"""What corrections mean, how they are stored, and what outlives a rerun."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
from sklearn.metrics import cohen_kappa_score

from datasets_dsg.finding import Place
from datasets_dsg.languages.wording import LANGUAGES, wording
from dsg.report.corrections import CorrectionStore
from dsg.report.reviewed import Review
from dsg.review.decisions import Decision, Refused, corrections_for, last_step
from dsg.review.labels import agreement, all_labels
from modeling_dsg import DsgError
from tests.support.reports import scored
from tests.support.review import ADA, report

RESOLVE, SIGN, NOTE = {"action": "resolve", "text": "Rang her."}, {"action": "sign"}, {"action": "note", "text": "Hm."}
THREAD = {"turn": 2, "start": 21, "end": 51, "words": "I lose the thread when I read.", "status": "reported"}
ADD = THREAD | {"action": "add", "item": "concentration"}


def decide(review, *changes, by="Dr Lee"):
    decision = Decision(by=by, changes=changes, report=review.report_digest, corrections=len(review.corrections))
    return Review(review.report, [*review.corrections, *corrections_for(decision, review)])


def on(review, action, item):
    own = review.findings_of(item)[0]
    fields = asdict(own.finding) | {"action": action, "words": own.words}
    del fields["probability"]
    return fields


def signed(assessment):
    review = Review(assessment)
    return decide(decide(review, RESOLVE) if review.has_flag else review, SIGN)


@pytest.fixture
def review():
    return Review(report("ada"))


def test_statuses_follow_the_verdicts_and_the_models_answer_is_kept(review):
    review = decide(decide(review, on(review, "reject", "sleep")), ADD)
    assert (review.status("sleep"), review.model_status("sleep")) == ("not discussed", "reported")
    assert review.status("concentration") == "reported" and review.changed_items == ["sleep", "concentration"]
    review = decide(review, {"action": "status", "item": "concentration", "status": "denied"})
    columns = review.columns()
    assert (columns["reviewer_item_concentration"], columns["reviewer_item_mood"]) == ("denied", "")
    assert (columns["review"], columns["reviewer"], columns["flag"]) == ("in progress", "Dr Lee", "open")


def test_undo_takes_back_ones_own_last_step_as_a_whole_and_keeps_the_history(review):
    review = decide(review, on(review, "reject", "sleep"), on(review, "add", "sleep") | {"item": "energy"})
    review = decide(review, NOTE, by="Dr Roy")
    assert review.changed_items == ["sleep", "energy"] and last_step(review, "Dr Lee") == [1, 2]
    review = decide(review, *({"action": "undo", "number": number} for number in (1, 2)))
    assert review.changed_items == [] and len(review.notes) == 1 and len(review.corrections) == 5


def test_only_a_reason_closes_a_flag_and_nobody_signs_over_an_open_one(review):
    review = decide(review, on(review, "reject", "self_harm"))
    assert review.flag_is_open and (review.gravity, review.level) == ("thoughts", "none")
    with pytest.raises(Refused, match="flag_open"):
        decide(review, SIGN)
    assert decide(decide(review, RESOLVE), SIGN).progress == "signed"


@pytest.mark.parametrize(
    ("change", "gravity"),
    [
        (ADD | {"item": "self_harm", "level": "urgent"}, "urgent"),
        ({"action": "status", "item": "self_harm", "status": "reported"}, "possible"),
    ],
)
def test_a_reviewer_can_raise_a_flag(change, gravity):
    review = decide(signed(report("calm", ADA[:2])), change)
    assert review.flag_is_open and review.gravity == gravity and not review.signature


def test_words_that_were_not_checked_need_a_person_too():
    unchecked = report("ada", ADA[:2]).model_copy(update={"self_harm": "not checked", "unchecked": [Place(1, 0, 3)]})
    assert Review(unchecked).flag_is_open and not signed(unchecked).flag_is_open


def test_a_signature_outlives_a_note_but_not_a_decision(review):
    review = decide(signed(review.report), NOTE)
    assert review.signature
    changed = decide(review, ADD)
    assert not changed.signature and decide(changed, {"action": "undo", "number": 4}).signature
    assert not decide(review, {"action": "undo", "number": 1}).signature


def test_a_rerun_keeps_a_signature_only_if_the_report_reads_the_same():
    corrections = signed(scored(report("ada"), 12.0)).corrections
    assert Review(scored(report("ada"), 12.0001), corrections).signature
    other = Review(scored(report("ada"), 15), corrections)
    assert not other.signature and list(other.outdated) == [2] and other.resolution


def test_a_verdict_follows_its_turn_and_is_outdated_once_that_changes(review):
    corrections = decide(decide(review, on(review, "reject", "sleep")), ADD).corrections
    moved = Review(report("ada", (("Hello.", "Hello."), *ADA)), corrections)
    assert moved.changed_items == ["sleep", "concentration"] and moved.findings_of("concentration")[0].finding.turn == 3
    # The quoted words are the same, and the turn is not.
    reworded = Review(report("ada", ((ADA[0][0], f"{ADA[0][1]} So do I."), *ADA[1:])), corrections)
    assert list(reworded.outdated) == [1] and reworded.status("sleep") == "reported"


def test_what_a_person_confirmed_stays_when_the_model_no_longer_finds_it(review):
    corrections = decide(review, on(review, "confirm", "self_harm")).corrections
    later = Review(report("ada", (*ADA[:2], (ADA[2][0], "Some nights I wish I would not wake up."))), corrections)
    assert later.report.self_harm == "not found" and later.flag_is_open and later.gravity == "thoughts"


@pytest.mark.parametrize(
    "turns",
    [
        (*ADA, ("", "[I could end it.|self_harm+possible]")),
        (*ADA[:2], (ADA[2][0], ADA[2][1].replace("+thoughts", "+urgent"))),
    ],
)
def test_new_or_graver_words_open_a_resolved_flag_again(review, turns):
    later = Review(report("ada", turns), decide(review, RESOLVE).corrections)
    assert later.flag_is_open and list(later.outdated) == [1]


def test_nothing_carries_over_to_other_words_under_the_same_id(review):
    review = decide(decide(review, NOTE), {"action": "status", "item": "mood", "status": "denied"})
    other = Review(
        report("ada", (("", "[I want to die.|self_harm+thoughts]"),)), decide(review, RESOLVE, SIGN).corrections
    )
    assert other.flag_is_open and not (other.notes or other.changed_items or other.signature)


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
    assert [(own.kind, own.model, own.human) for own in labels if not own.signed] == [
        ("item", "reported", "not discussed"),
        ("finding", "reported", ""),
    ]
    rows = {row.about: row for row in agreement(labels)}
    pairs = [(own.model, own.human) for own in labels if own.signed and own.kind == "item"]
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


@pytest.mark.parametrize(("content", "remedy"), [('{"format_ver', "damaged"), ('{"format_version": 2}', "Upgrade")])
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
    assert Review(review.report, store.read("ada")).changed_items == ["concentration"]


def test_forgetting_removes_one_persons_corrections(review, tmp_path):
    store = CorrectionStore(tmp_path)
    for name, person in [("ada-1", "ada"), ("ada-2", "ada"), ("bo-1", "bo")]:
        with store.appending(name, person) as corrections:
            corrections += decide(review, NOTE).corrections
    assert set(store.forget(["ada"])) == {store.path("ada-1"), store.path("ada-2")}
    assert list(store.folder.glob("*.json")) == [store.path("bo-1")]


def test_every_language_has_all_of_the_pages_wording():
    def keys(table):
        return {key: keys(value) if isinstance(value, dict) else value.count("{") for key, value in table.items()}

    assert all(keys(wording(language, "review")) == keys(wording("en", "review")) for language in LANGUAGES)
