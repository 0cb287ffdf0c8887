import io
import json

import openpyxl
import pandas as pd
import pytest
from datasets import load_dataset

from datasets_dsg import TableBuilder, limits, prepare
from modeling_dsg import DsgError
from tests.support.helpers import comparable, dsg, rows_by_id, write

HEADER = ["id", "phq8", "gender", "text_a", "text_b"]
ROWS = [
    ["007", 12, "female", "I don’t sleep; not much, anyway.", 'She said "rest".\nI can’t.'],
    ["008", 0, "male", "Café’s open, so I’m fine.", "NA"],
    ["009", None, "male", "=1+1", ""],
    ["010", 10.5, "female", "Tired.", "None"],
]
FRAME = pd.DataFrame(ROWS, columns=HEADER)
CLEAN = FRAME.to_csv(index=False)


def workbook(rows):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    for cell in (cell for row in sheet.rows for cell in row):
        cell.data_type = "s" if cell.data_type == "f" else cell.data_type
        if cell.value == "007":
            cell.value, cell.number_format = 7, "000"
    book.save(content := io.BytesIO())
    return content.getvalue()


VARIANTS = {
    "semicolons.csv": FRAME.to_csv(index=False, sep=";", decimal=",").encode(),
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t").encode(),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "CASE.CSV": CLEAN.replace("id,phq8,gender,text_a", " ID ,PHQ-8,Gender,Text A").replace("female", "F").encode(),
    "titled.csv": f"Sleep study, wave 1\n\n{CLEAN}\n,,,,\n".encode(),
    "extra.csv": FRAME.assign(address="12 High Street").to_csv().encode(),
    "book.xlsx": workbook([["Sleep study"], [], HEADER, ROWS[0], [], *ROWS[1:]]),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True).encode(),
    "lists.jsonl": "\n".join(
        json.dumps(dict(zip(HEADER, row[:3], strict=False), text=row[3:])) for row in ROWS
    ).encode(),
    "columns.parquet": FRAME.to_parquet(),
}


def prepared(tmp_path, content, name="table.csv", **options):
    prepare(write(tmp_path / name, content), out := tmp_path / f"{name}-data", **options)
    return comparable(out)


def test_the_clean_table(tmp_path):
    rows = prepared(tmp_path, CLEAN)
    assert {name: row["score"] for name, row in rows.items()} == {"007": 12, "008": 0, "009": None, "010": 10.5}
    assert [rows[name]["text"] for name in sorted(rows)] == [ROWS[0][3:], ROWS[1][3:4], ["=1+1"], ROWS[3][3:]]


@pytest.mark.parametrize("name", VARIANTS)
def test_a_table_as_people_save_it_equals_the_clean_one(name, tmp_path):
    assert prepared(tmp_path, VARIANTS[name], name) == prepared(tmp_path, CLEAN)


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "big5", "utf-16"])
def test_chinese_encodings(encoding, tmp_path):
    rows = prepared(tmp_path, "id,phq9,text\n1,3,我最近睡不好，覺得很累。\n".encode(encoding))
    assert rows["1"]["text"] == ["我最近睡不好，覺得很累。"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,phq8,text\na,3,hi\nb,25,hi", "row 3: the score 25 is outside PHQ-8"),
        ("id,phq9,text\na,-99,hi", "row 2: the score -99 is outside"),
        ("id,phq8,text\na,high,hi", "row 2: the score is 'high'"),
        ("id,phq8,text\na,3,hi\na,4,ho", "row 3: id a has two values of score.*row 2"),
        ("id,person,split,phq8,text\na,p,train,3,hi\nb,p,test,4,ho", "row 3: person p is in test.*row 2"),
        ("id,split,phq8,text\na,train,3,hi\nb,,4,ho", "row 3: the split is blank"),
        ("id,split,phq8,text\na,holdout,3,hi", "row 2: the split is 'holdout'"),
        ("id,phq8,text\na,3,hi\nb,4, ", r"row 3 \(id b\): the transcript is empty"),
        ("id,phq8,text\n,3,hi", "row 2: the id is blank"),
        ("id,phq8,text\na,3,well, fine", "row 2 has more cells"),
        ('id,phq8,text\na,3,"never closed\nb,4,hi', "row 2: a quotation mark"),
        ("id,score,text\na,3,hi", "no phq8 or phq9 column"),
        ("id,phq8,phq9,text\na,3,4,hi", "both phq8 and phq9"),
        ("id,phq8,answer\na,3,hi", "no column whose name starts with 'text'"),
        ("a,3,hi", "no header row"),
        ("id,phq8,text\n", "holds no interviews"),
        ("", "is empty"),
    ],
)
def test_a_mistake_names_the_file_and_the_row(content, message, tmp_path):
    with pytest.raises(DsgError, match=rf"table\.csv.*{message}"):
        prepared(tmp_path, content)
    assert not (tmp_path / "table.csv-data").exists()


@pytest.mark.parametrize("name", ["phq9_{}", "PHQ-{}", "phq{}", "phq9_q{}", "PHQ9_{}_Item"])
def test_items_stand_in_for_a_total(name, tmp_path):
    header = ",".join(name.format(item) for item in range(1, 10))
    wording = "Not at all,Several days,More than half the days,NEARLY EVERY DAY,1 - Several days,0,0,0,2"
    rows = prepared(tmp_path, f"record_id,{header},text\na,{wording},hi\nb,1,1,1,,1,1,1,1,1,hi")
    assert (rows["a"]["score"], rows["a"]["item_scores"], rows["a"]["scale"]) == (
        9,
        [0, 1, 2, 3, 1, 0, 0, 0, 2],
        "phq9",
    )
    assert rows["b"]["score"] is None


def test_items_must_be_in_range_and_agree_with_the_total(tmp_path):
    header = "id,text,phq8," + ",".join(f"phq8_{item}" for item in range(1, 9))
    assert prepared(tmp_path, f"{header}\na,hi,8{',1' * 8}")["a"]["item_scores"] == [1] * 8
    with pytest.raises(DsgError, match="total is 9 but the items add up to 8"):
        prepared(tmp_path, f"{header}\na,hi,9{',1' * 8}", items_from=0)
    with pytest.raises(DsgError, match="an item is '4', and it runs from 0 to 3"):
        prepared(tmp_path, f"{header}\na,hi,{',4' * 8}", items_from=0)


def test_a_qualtrics_export(tmp_path):
    asked = [
        "Little interest or pleasure in doing things",
        "Feeling down, depressed, or hopeless",
        "Trouble falling asleep",
    ]
    asked += ["Feeling tired", "Poor appetite", "Feeling bad about yourself", "Trouble concentrating"]
    rows = [
        ["Response ID", "Tell us more", *(f"How often? - {text}" for text in [*asked, "Moving or speaking so slowly"])],
        ['{"ImportId":"x"}'] * 10,
        ["R_1", "hi", *["Several days"] * 8],
    ]
    export = pd.DataFrame(rows, columns=["ResponseId", "Q2", *(f"Q1_{item}" for item in range(1, 9))])
    assert {
        name: row["score"] for name, row in prepared(tmp_path, export.to_csv(index=False), text_columns=["Q2"]).items()
    } == {"R_1": 8}


def test_rows_of_one_id_are_one_interview_and_the_interviewer_only_asks(tmp_path):
    rows = prepared(
        tmp_path, "id,phq8,speaker,text\na,3,doctor,Sleep?\nb,1,patient,Hi.\na,,patient,No.\na,,patient,Never."
    )
    assert (rows["a"]["text"], rows["a"]["questions"], rows["a"]["score"]) == (["No.", "Never."], ["Sleep?", ""], 3)


def test_nothing_moves_a_person_across_the_drawn_split(tmp_path):
    def splits(people, score):
        visits = [f"{person}-{visit},{person},{score},hi" for person in people for visit in "ab"]
        rows = prepared(tmp_path, "\n".join(["id,person,phq8,text", *visits]))
        return {(row["person"], row["split"]) for row in rows.values()}

    first = splits(range(500), 3)
    assert len(first) == 500 and 75 < sum(split == "test" for _, split in first) < 125
    assert first < splits(range(600, -1, -1), 9)


def test_load_dataset_and_the_builder_are_never_stale(tmp_path):
    for folder, score in (("a", 3), ("a", 4), ("b", 5)):
        source = write(tmp_path / "table.csv", f"id,split,phq8,text\nx,train,{score},hi\ny,dev,1,ho")
        prepare(source, tmp_path / folder / "data")
        assert load_dataset(str(tmp_path / folder / "data"))["train"]["score"] == [score]
        assert TableBuilder(source).build()["train"]["score"] == [score]
    assert len(list((tmp_path / "a/data/data").iterdir())) == 2


def test_input_past_a_limit_is_refused(tmp_path):
    with pytest.raises(DsgError, match="limit of 5,000 turns"):
        prepared(tmp_path, "id,phq8,text\n" + "a,1,hi\n" * 5001)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.TABLE_BYTES + 1)
    with pytest.raises(DsgError, match="limit is 512 MiB"):
        prepare(tmp_path / "huge.csv", tmp_path / "data")


def test_prepare_keeps_out_of_other_folders_and_lists_who_was_left_out(tmp_path):
    source = write(tmp_path / "table.csv", "id,phq8,text\na,3,hi\nb,99,")
    readme = write(tmp_path / "project/README.md", "Mine")
    assert "not a DSG dataset" in dsg("prepare", source, "--out", readme.parent, fails=True)
    assert readme.read_text() == "Mine"
    assert "--exclude: b" in dsg("prepare", source, "--out", tmp_path / "data", "--exclude", "b")
    assert list(rows_by_id(tmp_path / "data")) == ["a"]


def test_sentences_in_a_column_that_is_not_read_are_counted(tmp_path):
    table = write(tmp_path / "t.csv", "id,phq8,text,site,answer\na,3,Hello.,North,I want to stop living.\n")
    (note,) = TableBuilder(table).list_contents().notes
    assert "column 5 (5 words)" in note and "living" not in note


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp949", "요즘 잠을 잘 못 자고 아침마다 너무 피곤합니다."),
        ("shift_jis", "最近よく眠れなくて、朝はとても疲れています。"),
        ("cp1250", "Ostatnio źle śpię i każdego ranka jestem bardzo zmęczona, nic mnie już nie cieszy."),
        ("cp1253", "Τον τελευταίο καιρό δεν κοιμάμαι καλά και είμαι πολύ κουρασμένη."),
        ("mac_roman", "Je dors très mal depuis l’été, et je suis épuisée dès le réveil, même après une journée calme."),
    ],
)
def test_a_legacy_encoding_is_found_and_printed(encoding, words, tmp_path, caplog):
    assert prepared(tmp_path, f'id,phq9,text\n1,3,"{words}"\n'.encode(encoding))["1"]["text"] == [words]
    assert "table.csv is read as" in caplog.text


def test_a_stated_encoding_holds_for_what_is_not_unicode(tmp_path):
    for encoding in ("cp850", "utf-8"):
        rows = prepared(tmp_path, "id,phq9,text\n1,3,Müde".encode(encoding), f"{encoding}.csv", encoding="cp850")
        assert rows["1"]["text"] == ["Müde"]
    with pytest.raises(DsgError, match=r"table\.csv cannot be read as latin-99"):
        prepared(tmp_path, "id,phq9,text\n1,3,Müde".encode("cp850"), encoding="latin-99")


def test_personal_details_are_not_set_aside(tmp_path):
    table = "id,phq8,text,Last name,email,contact,Any plans to end your life?\na,3,Hi.,Marsh,t@uni.example,Teo,Yes"
    (aside,) = prepared(tmp_path, table)["a"]["set_aside"]
    assert (aside["question"], aside["text"], aside["reason"]) == ("Any plans to end your life?", "Yes", "column")
