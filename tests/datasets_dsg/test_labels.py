"""Scores, people and visits from tables as REDCap, Qualtrics and the statistics packages export them."""

import json

import pandas as pd
import pyreadstat
import pytest
from datasets import ClassLabel, Dataset, DatasetDict

from datasets_dsg import TableBuilder
from datasets_dsg.corpora.visits import in_order
from modeling_dsg import DsgError
from modeling_dsg.scales import get_scale
from tests.support.helpers import write

QUESTIONS = [
    *("Little interest or pleasure in doing things", "Feeling down; depressed; or hopeless", "Trouble staying asleep"),
    *("Feeling tired", "Poor appetite", "Feeling bad about yourself", "Trouble concentrating"),
    "Moving or speaking so slowly",
]


@pytest.fixture
def build(tmp_path):
    def rows_by_id(content, name="table.csv", **options):
        path = write(tmp_path / name, content) if content else tmp_path / name
        splits = TableBuilder(path, tmp_path / "cache", **options).build()
        return {row["id"]: row | {"split": split} for split, rows in splits.items() for row in rows}

    return rows_by_id


def column(rows, name):
    return {interview: row[name] for interview, row in rows.items()}


def numbered(form, count):
    return ",".join(form.format(n=n, letter=chr(96 + n)) for n in range(1, count + 1))


@pytest.mark.parametrize(
    ("header", "cells", "scale", "score"),
    [
        (numbered("phq{n}", 8) + ",phq9_complete", "2", "phq8", 8),
        (numbered("phq_{n}", 8) + ",phq8_total,phq_complete", "8,2", "phq8", 8),
        (numbered("phq8_{n}", 8) + ",phq8_timestamp", "2026-01-01", "phq8", 8),
        (numbered("phq9_{n}", 10) + ",phq9_complete", "3,2,2", "phq9", 11),
        (numbered("phq9{letter}", 9), "3", "phq9", 11),
        (numbered("bl_phq_q0{n}_r", 9) + ",phq_total", "3,11", "phq9", 11),
        (numbered("phq{n}", 9) + ",phq9_total", "3,11", "phq9", 11),
        (",".join([*QUESTIONS, "Thinking that you would be better off dead"]), "3", "phq9", 11),
        (",".join([*QUESTIONS, "Thoughts of hurting yourself"]), "Nearly every day (4)", "phq9", 11),
        (numbered("phq9_{n}", 8) + ",Thoughts that you would be better off dead", "3", "phq9", 11),
    ],
)
def test_which_columns_are_the_phqs_items(header, cells, scale, score, build):
    row = build(f"id,text,{header}\na,hi{',1' * 8},{cells}", items_from=0)["a"]
    assert (row["scale"], row["score"]) == (scale, score)


@pytest.mark.parametrize(
    "header", [numbered("phq9_{n}", 8) + ",phq9_suicide", ",".join([*QUESTIONS, "Wishing it were all over"])]
)
def test_an_unrecognised_ninth_item_does_not_make_a_phq8(header, build):
    table = f"id,text,{header}\na,hi{',Several days' * 9}"
    with pytest.raises(DsgError, match="may be the ninth"):
        build(table)
    assert build(table, scale="phq8")["a"]["score"] == 8


def test_a_phq8_can_be_taken_from_nine_items(build):
    table = f"id,text,{numbered('phq_{n}', 9)},phq_total\na,hi{',1' * 9},9"
    assert build(table, scale="phq8", items_from=0)["a"]["score"] == 8


@pytest.mark.parametrize("options", [{}, {"score_column": "phq8_total"}])
def test_a_total_computed_over_blanks_is_no_score(options, build):
    rows = [f"blank,hi{',' * 8},0", f"part,hi,3,3{',' * 6},6", f"by_hand,hi{',' * 8},14", f"well,hi{',0' * 8},0"]
    found = build("\n".join([f"id,text,{numbered('phq8_{n}', 8)},phq8_total", *rows]), **options)
    assert column(found, "score") == {"blank": None, "part": None, "by_hand": 14, "well": 0}
    found = build("id,text,phq8_total,phq8_complete\na,hi,0,0\nb,hi,0,2", **options)
    assert column(found, "score") == {"a": None, "b": 0}


@pytest.mark.parametrize(
    ("scale", "header", "cells", "score"),
    [
        ("gad7", numbered("gad7_{n}", 7) + ",phq9", "Several days," * 7 + "20", 7),
        ("hamd17", "HAM-D total", "30", 30),
        ("hamd17", numbered("hamd_{n}", 17), "4," * 3 + "0," * 13 + "2", 14),
        ("madrs", "madrs", "45", 45),
        ("bdi2", "BDI-II", "50", 50),
        ("diagnosis", "diagnosis", "Yes", 1),
        ("diagnosis", "diagnosis", "0", 0),
    ],
)
def test_labels_on_any_built_in_scale(scale, header, cells, score, build):
    row = build(f"id,text,{header}\na,hi,{cells}", scale=scale)["a"]
    assert (row["scale"], row["score"]) == (scale, score)


def test_labels_on_a_scale_from_a_file(build, tmp_path):
    scale = write(tmp_path / "k10.toml", "range = [10, 50]\ncutoff = 20\n[bands]\nlow = 10\nhigh = 20")
    row = build("id,text,k10\na,hi,44", scale=str(scale))["a"]
    assert (row["score"], get_scale(row["scale"]).cutoff) == (44, 20)
    with pytest.raises(DsgError, match="outside k10's range of 10 to 50"):
        build("id,text,k10\na,hi,4", scale=str(scale))
    with pytest.raises(DsgError, match=r"score 0\.5 is outside"):
        build("id,text,diagnosis\na,hi,0.5", scale="diagnosis")


REDCAP = """mood_id,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,sex,drug,phq9,text
1,enrolment_arm_1,,,F,,,
1,week_0_arm_1,,,,,21,Low.
1,week_0_arm_1,drugs,1,,a,,
1,week_0_arm_1,drugs,2,,b,,
1,phone_call_arm_1,,,,,15,
1,final_arm_1,,,,,4,Better.
2,enrolment_arm_1,,,M,,,
2,week_0_arm_1,,,,,9,Tired.
2,final_arm_1,,,,,,
"""


def test_each_redcap_event_is_a_visit_of_one_person(build, tmp_path):
    rows = build(REDCAP)
    assert {
        name: [row[field] for field in ("person", "visit_number", "gender", "score", "text")]
        for name, row in rows.items()
    } == {
        "1_week_0_arm_1": ["1", 1, "female", 21, ["Low."]],
        "1_final_arm_1": ["1", 2, "female", 4, ["Better."]],
        "2_week_0_arm_1": ["2", 1, "male", 9, ["Tired."]],
    }
    notes = TableBuilder(tmp_path / "table.csv").notes
    assert notes == ["Visits without an interview: enrolment_arm_1 (2), phone_call_arm_1 (1), final_arm_1 (1)"]
    assert list(build(REDCAP, exclude=["1"])) == ["2_week_0_arm_1"]
    with pytest.raises(DsgError, match="id 2_final_arm_1 has a label but no interview"):
        build(REDCAP.replace("2,final_arm_1,,,,,,", "2,final_arm_1,,,,,7,"))


def test_a_repeating_questionnaire_gives_visits(build):
    rows = build(
        "record_id,redcap_repeat_instrument,redcap_repeat_instance,gender,phq9,text\n1,,,f,,\n1,phq,1,,9,A.\n1,phq,2,,4,B."
    )
    assert column(rows, "visit_number") == {"1_1": 1, "1_2": 2} and set(column(rows, "gender").values()) == {"female"}


@pytest.mark.parametrize(
    "visits",
    [("2", "10"), ("week 2", "week 10"), ("2026-01-31", "2026-02-01"), ("baseline", "follow-up"), ("pre", "post")],
)
def test_visits_are_numbered_in_their_order(visits, build):
    rows = build(f"id,when,phq8,text\na,{visits[1]},1,Later.\na,{visits[0]},2,First.", visit_column="when")
    assert {row["text"][0]: row["visit_number"] for row in rows.values()} == {"First.": 1, "Later.": 2}


@pytest.mark.parametrize(
    "header", ["interview_id,participant_id", "id,subject", "record_id,participant_id", "ResponseId,Participant ID"]
)
def test_one_persons_interviews_stay_in_one_split(header, build):
    rows = build("\n".join([f"{header},phq8,text", *(f"R_{n},p{n // 2},{n % 20},hi" for n in range(60))]))
    assert len(rows) == 60 and len({(row["person"], row["split"]) for row in rows.values()}) == 30


def test_an_id_may_be_long_or_have_several_words(build):
    ids = ["f" * 64, "Site A patient 007", "北京医院患者001", "Smith J."]
    assert build("\n".join(["id,phq8,text", *(f"{name},1,hi" for name in ids)])).keys() == set(ids)


def test_a_missing_person_is_nobody(build):
    rows = build("id,person,gender,split,phq8,text\na,NA,NA,train,1,hi\nb,NA,n/a,test,2,hi")
    assert column(rows, "person") == {"a": "a", "b": "b"} and column(rows, "gender") == {"a": None, "b": None}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,phq8,text\n007_v1,1,hi\n007_v2,2,hi", "look like one person's visits"),
        ("id,person,phq8,text\na,007,1,hi\nb,7,2,hi", "may be one person"),
        ("id,phq8,text\na,1,hi\nTotal,1,hi", "row of totals"),
        ("id,date,phq8,text\na,2026-01-01,21,Low.\na,2026-06-01,,Well.", "--visit-column 'date'"),
        ("id,phq8,is_client,text\na,3,0,Hopeless?\na,3,1,No.", "The speakers are '0'"),
        (f"id,text,{numbered('phq9_{n}', 8)},phq9_total\na,hi{',1' * 8},8", "PHQ-9 total but only eight items"),
        ("id,phq8,text\na,1,007.docx", "names files"),
        (f"ResponseId,text,{numbered('phq8_{n}', 8)}\nR_1,hi{',1' * 8}", "codes the answers 0 to 3 or 1 to 4"),
        (f"id,text,{numbered('phq8_{n}_pre', 8)},{numbered('phq8_{n}_post', 8)}\na,hi{',1' * 16}", "--item-columns"),
    ],
)
def test_an_ambiguous_table_is_refused_by_its_cause(content, message, build):
    with pytest.raises(DsgError, match=message):
        build(content)


def test_stray_quotation_marks_in_a_tsv_lose_nobody(build):
    rows = build('id\tphq8\ttext\na\t1\t"Fine, I said\nb\t2\tLow\nc\t3\tHe is 5ft 2"', "table.tsv")
    assert column(rows, "text") == {"a": ['"Fine, I said'], "b": ["Low"], "c": ['He is 5ft 2"']}


def test_a_workbooks_other_sheets_are_asked_about(build, tmp_path):
    with pd.ExcelWriter(tmp_path / "sites.xlsx") as book:
        for site in ("Leeds", "York"):
            pd.DataFrame({"id": [site], "phq8": [3], "text": ["hi"]}).to_excel(book, sheet_name=site, index=False)
        pd.DataFrame({"variable": ["id", "phq8"], "meaning": ["a", "b"]}).to_excel(book, sheet_name="Codebook")
    with pytest.raises(DsgError, match=r"sheets 'Leeds', 'York'\..*--sheet"):
        build(None, "sites.xlsx")
    assert build(None, "sites.xlsx", sheet=["leeds", "York"]).keys() == {"Leeds", "York"}


@pytest.mark.parametrize("name", ["export.csv", "export.xlsx"])
@pytest.mark.parametrize("statuses", [("Survey Preview", "IP Address", "Spam"), ("1", "0", "8")])
def test_qualtrics_header_and_preview_rows_are_nobody(name, statuses, build, tmp_path):
    rows = [["Startdatum", "Antworttyp", "Antwort-ID", "Summe", "Gender", "Wie geht es?"]]
    rows += [['{"ImportId":"x"}'] * 6] * name.endswith("csv")
    rows += [["2026-01-01", status, f"R_{n}", 5, "f", "Gut."] for n, status in enumerate(statuses)]
    export = pd.DataFrame(rows, columns=["StartDate", "Status", "ResponseId", "phq9", "Q1", "Q2"])
    (export.to_csv if name.endswith("csv") else export.to_excel)(tmp_path / name, index=False)
    assert column(build(None, name, text_columns=["Q2"], gender_column="Gender"), "gender") == {"R_1": "female"}


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_spss_and_stata_with_their_labels(suffix, build, tmp_path):
    items = [f"q{n}" for n in range(1, 9)]
    frame = pd.DataFrame(
        {"id": [7.0, 8.0], "gender": [2, 1], "text": ["Müde.", "Fine."]} | dict.fromkeys(items, (2, 1))
    )
    answers = {1: "Not at all", 2: "Several days"}
    labels = {"variable_value_labels": {"gender": {1: "Male", 2: "Female"}} | dict.fromkeys(items, answers)}
    save = pyreadstat.write_sav if suffix == "sav" else pyreadstat.write_dta
    save(frame, tmp_path / f"a.{suffix}", column_labels=dict(zip(items, QUESTIONS, strict=True)), **labels)
    rows = build(None, f"a.{suffix}")
    assert [rows["7"][name] for name in ("score", "gender", "text")] == [8, "female", ["Müde."]] and not rows["8"][
        "score"
    ]
    with pytest.raises(DsgError, match="is no SPSS or Stata file"):
        build("id,phq8", f"b.{suffix}")


def test_a_value_that_spss_declares_missing_is_no_score(build, tmp_path):
    frame = pd.DataFrame({"id": ["a"], "phq8": [99], "text": ["hi"]})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", missing_ranges={"phq8": [99]})
    assert build(None, "a.sav")["a"]["score"] is None


TURNS = [{"role": "Therapist", "content": "Hopeless?"}, {"role": "Client", "content": "No."}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'id,phq8,text\na,3,"Interviewer: Hopeless?\nParticipant: No."'),
        ("a.csv", 'id,phq8,text\na,3,"ID: a\nPHQ-8: 3\n\nI: Hopeless?\nP: No."'),
        ("a.csv", "id,phq8,text\na,3,Interviewer: Hopeless? Participant: No."),
        ("a.csv", "id,phq8,text\na,3,Q: Hopeless? A: No."),
        ("a.csv", "id,phq8,text\na,3,[Doctor] Hopeless?\na,3,[Patient] No."),
        ("a.csv", "id,phq8,text\na,3,Doctor: Hopeless?\na,3,Patient: No."),
        ("a.csv", "id,phq8,person,text\na,3,Doctor,Hopeless?\na,3,Patient,No."),
        ("a.csv", "id,phq8,side,text\na,3,Doctor,Hopeless?\na,3,Patient,No."),
        ("a.csv", "id,phq8,text_interviewer,text_participant\na,3,Hopeless?,No."),
        ("a.jsonl", json.dumps({"id": "a", "phq8": 3, "messages": TURNS})),
    ],
)
def test_a_tables_interviewer_is_never_scored(name, content, build):
    row = build(content, name)["a"]
    assert (row["questions"], row["text"]) == (["Hopeless?"], ["No."])


def test_named_speakers_in_a_cell_are_asked_about_and_written_answers_are_not(build):
    with pytest.raises(DsgError, match="The speakers are 'Orla Finch'"):
        build('id,phq8,text\na,3,"Orla Finch: Hopeless?\nTeo Marsh: No."')
    answers = ["Mother: ill. Father: gone.", "Sleep: bad\nWork: worse", "Note: I am low."]
    table = "\n".join(["id,phq8,role,text", *(f'{n},3,nurse,"{text}"' for n, text in enumerate(answers))])
    assert column(build(table), "text") == {str(n): [text] for n, text in enumerate(answers)}


@pytest.mark.parametrize(
    "content",
    [
        "id,I have wanted to die for a long while,phq8\na,b,3",
        "id,phq8,gender,text\na,3,I have wanted to die for a long while,hi\na,3,f,hi",
        "id,phq8,text\nI have wanted to die for a long while,3,",
        "id,phq8,text\na,Want to die.,hi",
        "id,phq8,speaker,text\na,3,I want to die most days,Patient\na,3,How do you feel now?,Doctor",
    ],
)
def test_no_message_repeats_somebodys_words(content, build):
    with pytest.raises(DsgError) as refusal:
        build(content)
    assert "die" not in str(refusal.value)


def coded(*rows, total=False):
    header = f"id,text,{numbered('phq8_{n}', 8)}" + ",phq8" * total
    return "\n".join([header, *(f"{name},hi,{cells}" for name, cells in zip("abc", rows, strict=False))])


@pytest.mark.parametrize(
    ("table", "options", "score"),
    [
        (coded("1,1,1,1,1,1,1,2", "0,0,0,0,0,0,0,0"), {}, 9),
        (coded("1,1,1,1,1,1,1,2", "1,1,1,1,1,1,1,4"), {}, 1),
        (coded("1,1,1,1,1,1,1,2"), {"items_from": 1}, 1),
        (coded("1,1,1,1,1,1,1,2"), {"items_from": 0}, 9),
        (coded("1,1,1,1,1,1,1,2,1", total=True), {}, 1),
        (coded("1,1,1,1,1,1,1,Several days (2)"), {}, 1),
        (coded("A1,A1,A1,A1,A1,A1,A2,A4"), {}, 4),
        (coded("0 - Nunca," * 7 + "2 - Muitas vezes"), {}, 2),
        (coded("Überhaupt nicht," * 7 + "Beinahe jeden Tag"), {}, 3),
        (coded("0,0,0,0,0,0,0,-9"), {}, None),
        (coded("Not at all," * 7 + "Prefer not to say"), {}, None),
    ],
)
def test_one_rule_reads_a_questionnaires_codes(table, options, score, build):
    assert build(table, **options)["a"]["score"] == score


@pytest.mark.parametrize("rows", [["1,1,1,1,1,2,2,3"], ["0,1,1,1,1,1,1,1", "1,1,1,1,1,1,1,4"]])
def test_a_coding_that_does_not_show_is_asked_about_and_the_words_stay_readable(rows, build, tmp_path):
    with pytest.raises(DsgError, match=r"0 to 3 or 1 to 4.*--items-from"):
        build(coded(*rows), item_columns=numbered("phq8_{n}", 8).split(","))
    assert all(entry.fault and entry.read for entry in TableBuilder(tmp_path / "table.csv").list_contents().entries)


def test_value_labels_give_the_points_whatever_their_codes(build, tmp_path):
    items = numbered("phq8_{n}", 8).split(",")
    answers = {1: "Nearly every day", 2: "More than half the days", 3: "Several days", 4: "Not at all", 9: "Refused"}
    frame = pd.DataFrame({"id": ["a", "b"], "text": "hi"} | dict.fromkeys(items, (3, 9)))
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=dict.fromkeys(items, answers))
    assert column(build(None, "a.sav"), "score") == {"a": 8, "b": None}


def test_a_number_such_as_12_is_no_ninth_item(build):
    assert build(f"id,text,{numbered('phq_{n}', 8)},days_hurt\na,hi{',0' * 8},12")["a"]["scale"] == "phq8"


def test_columns_of_answers_under_other_names_are_offered(build):
    names = numbered("G01Q0{n}", 8)
    with pytest.raises(DsgError, match=f"--item-columns .*{names.replace(',', ' ')}"):
        build(f"id,text,{names}\na,hi{',Several days' * 8}", scale="phq8")


def test_surveymonkeys_second_row_is_nobody(build):
    grid = ",".join(QUESTIONS)
    table = (
        f"Respondent ID,Your week?,How often?{',' * 7}\n,Open-Ended Response,{grid}\n1180,Slow.{',Several days' * 8}"
    )
    assert column(build(table, text_columns=["Your week?"]), "score") == {"1180": 8}


def test_a_faulty_row_stops_nobody_else(build):
    assert list(build("id,phq8,text\na,3,hi\n,4,ho\nc,5,well, fine", exclude=["row-3", "c"])) == ["a"]


def test_a_row_of_questions_below_any_header_is_nobody(build):
    assert list(build("id,phq8,text\nParticipant number,Total,How was your week?\nAnn Lee,3,hi")) == ["Ann Lee"]


def test_a_saved_dataset_keeps_its_splits_and_class_names(build, tmp_path):
    def split(name):
        rows = Dataset.from_dict({"id": [name], "phq8": [3], "gender": [1], "text": [["Low.", "Tired."]]})
        return rows.cast_column("gender", ClassLabel(names=["male", "female"]))

    DatasetDict(train=split("a"), test=split("b")).save_to_disk(tmp_path / "saved")
    row = build(None, "saved")["b"]
    assert (row["split"], row["gender"], row["text"]) == ("test", "female", ["Low.", "Tired."])


def test_a_valid_csv_is_read_as_it_stands(build, caplog):
    assert build('id,phq8,text\na,1,"睡不好\n很累,没胃口"')["a"]["text"] == ["睡不好\n很累,没胃口"] and not caplog.text
    assert list(build('id,phq8,text\na,1,"Fine\nb,2,Low\nc,3,He is 5ft 2"')) == ["a"]
    assert "lines that look like rows" in caplog.text


@pytest.mark.parametrize(
    "visits",
    [
        ["baseline", "week 4", "week 12"],
        ["screening", "baseline", "week_6", "month_3", "month_12", "final"],
        ["pre", "mid", "post", "follow-up"],
        ["baseline_arm_1", "6 week follow-up", "3 months"],
        ["T1", "T2", "T10"],
        ["基线", "第4周", "3个月"],
    ],
)
def test_visits_are_put_in_order_by_their_names(visits):
    for given in (visits[::-1], sorted(visits)):
        assert [given[index] for index in in_order(given)] == visits
