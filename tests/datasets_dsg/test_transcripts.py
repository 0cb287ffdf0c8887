import json

import numpy as np
import pandas as pd
import pytest

from datasets_dsg import ReadOptions, prepare, simulate_study
from datasets_dsg.reading import read_interview
from datasets_dsg.record import Turn
from modeling_dsg import DsgError
from tests.support.helpers import SHARED, comparable, rows_by_id, write

CUES = [
    (1.0, 2.5, "Interviewer", "How do you sleep?"),
    (3.0, 4.0, "Participant", "Badly, I’d say."),
    (4.5, 6.25, "Participant", "The thing is: 3 < 4 & so on."),
    (7.0, 8.0, "Interviewer", "And food?"),
    (9.0, 9.5, "Participant", "Fine."),
]
TURNS = [
    Turn("Badly, I’d say. The thing is: 3 < 4 & so on.", "How do you sleep?", 3, 6.25),
    Turn("Fine.", "And food?", 9, 9.5),
]
FRAME = pd.DataFrame(CUES, columns=["start", "end", "speaker", "text"])


def subtitles(form, mark="."):
    def clock(seconds):
        return f"00:00:{seconds:06.3f}".replace(".", mark)

    blocks = [
        f"{n}\n{clock(a)} --> {clock(b)}\n{form.format(who, text)}\n" for n, (a, b, who, text) in enumerate(CUES, 1)
    ]
    return "\n".join(blocks)


TIMED = {
    "clean.csv": FRAME.to_csv(index=False).encode(),
    "german.csv": (
        "Interview 7\n\n" + FRAME.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",")
    ).encode("cp1252"),
    "unicode.txt": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "tiers.csv": FRAME.sort_values("speaker").to_csv(index=False).encode(),
    "milliseconds.tsv": FRAME.assign(start=FRAME.start * 1000, end=FRAME.end * 1000)
    .to_csv(index=False, sep="\t")
    .encode(),
    "zoom.vtt": ("WEBVTT\n\n" + subtitles("{}: {}")).replace("\n", "\r\n").encode("utf-8-sig"),
    "teams.vtt": ("WEBVTT\n\n" + subtitles("<v {}>{}</v>").replace("&", "&amp;").replace("3 <", "3 &lt;")).encode(),
    "subtitles.srt": subtitles("{}: {}", ",").encode(),
    "whisper.json": json.dumps({"segments": FRAME.to_dict("records")}).encode(),
}
PLAIN = """Interviewer: How do you sleep?
Participant: Badly, I’d say.
The thing is: 3 < 4 & so on.

Interviewer: And food?
Participant: Fine."""


def turns_of(tmp_path, content, name="talk.txt", **options):
    return read_interview(write(tmp_path / name, content), ReadOptions(**options)).turns


def words(turns):
    return [(turn.question, turn.text) for turn in turns]


@pytest.mark.parametrize("name", TIMED)
def test_every_timed_format_gives_the_same_turns(name, tmp_path):
    assert turns_of(tmp_path, TIMED[name], name) == TURNS


def test_a_workbook_gives_the_same_turns(tmp_path):
    FRAME.to_excel(tmp_path / "talk.xlsx", index=False)
    assert read_interview(tmp_path / "talk.xlsx", ReadOptions()).turns == TURNS


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace(" ", "\xa0").replace("Fine.", "Fine.\u200b"),
        PLAIN.replace("Interviewer:", "DOCTOR :").replace("Participant:", "patient:"),
        PLAIN.replace("Interviewer:", "访谈者：").replace("Participant:", "受访者："),
        PLAIN.replace("Interviewer:", "Q:").replace("Participant:", "A:"),
        PLAIN.replace("Interviewer:", "[00:01] Interviewer:").replace("Participant:", "Participant (0:03):"),
        PLAIN.replace("Interviewer:", "Interviewer  0:01\n").replace("Participant:", "Participant  0:03\n"),
        f"Interview MDD07\nDate: 3 May\nPHQ-9: 21\n\n{PLAIN}",
        f"Interview MDD07\n{PLAIN}",
    ],
)
def test_plain_text_keeps_turns_and_drops_headings(text, tmp_path):
    assert words(turns_of(tmp_path, text)) == words(TURNS)


def test_names_need_an_option_and_never_reach_the_turns(tmp_path):
    named = PLAIN.replace("Interviewer", "Dr. Ann Lee").replace("Participant", "Bo")
    with pytest.raises(DsgError, match=r"The speakers are 'Dr. Ann Lee' \(6 words\), 'Bo' \(11 words\)"):
        turns_of(tmp_path, named, participant_only=True)
    assert words(turns_of(tmp_path, named, participant="bo")) == words(TURNS)
    assert words(turns_of(tmp_path, named, interviewer=["Dr. Ann Lee", "Cy"])) == words(TURNS)
    with pytest.raises(DsgError, match="no speaker 'Cy'"):
        turns_of(tmp_path, named, participant="Cy")


def test_a_third_speaker_is_never_guessed_at(tmp_path):
    with pytest.raises(DsgError, match="'Mother'"):
        turns_of(tmp_path, PLAIN + "\nMother: He never eats.")
    assert words(turns_of(tmp_path, PLAIN + "\nMother: He never eats.", participant="Participant")) == words(TURNS)


def test_a_transcript_without_speakers_needs_participant_only(tmp_path):
    text = "I sleep badly.\nHonestly: it is awful.\nI wake at 3:30 most nights.\nThat is all."
    with pytest.raises(DsgError, match="--participant-only"):
        turns_of(tmp_path, text)
    assert [turn.text for turn in turns_of(tmp_path, text, participant_only=True)] == text.split("\n")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", " \n", "empty"),
        ("a.txt", "Interviewer: Hello?\nInterviewer: Anyone?", "none of the participant's words"),
        (
            "a.vtt",
            "WEBVTT\n\n" + subtitles("{}: {}").replace("00:00:03.000", "3.0"),
            "line 8: the cue's times are malformed",
        ),
        ("a.json", '{"said": "hi"}', "not Whisper JSON"),
        ("a.xlsx", "not a workbook", "is damaged"),
        ("a.docx", "PK", "no Word document"),
        ("a.csv", "start,speaker,text\nsoon,patient,hi", "row 2: the time is 'soon'"),
        ("a.csv", "start,speaker,text\n1,patient,a\n300,patient,b\n1,patient,c\n5,patient,d", "times start again"),
    ],
)
def test_a_bad_transcript_is_named(name, content, message, tmp_path):
    with pytest.raises(DsgError, match=f"{name}.*{message}"):
        turns_of(tmp_path, content, name)


def write_study(root, labels="id,phq8\n7,12\nB,3", audio="time,x,y\n3,1,10\n4,3,10\n7.5,99,99\n9,5,20"):
    write(root / "Labels.csv", labels)
    write(root / "007/Transcript.vtt", TIMED["zoom.vtt"])
    write(root / "007/audio.csv", audio)
    write(root / "b/transcript.txt", PLAIN)
    write(root / "b/.DS_Store", "")
    return root


@pytest.mark.parametrize(
    "audio",
    [
        "time,x,y\n3,1,10\n4,3,10\n7.5,99,99\n9,5,20",
        "time,x,note,y\n3,1,cough 1,10\n4,3,,10\n5,n/a,,n/a\n9,5,door,20",
        "name;frameTime;x;y\n'unknown';3,0;1,0;10\n'unknown';4;3;10\n\n;;;\n'unknown';9;5;20\n",
        "file,start,end,x,y\n"
        + "".join(
            f"a.wav,0 days 00:00:0{t},0 days 00:00:09.5,{v}\n" for t, v in ((3, "1,10"), (4, "3,10"), (9, "5,20"))
        ),
        "Voice\r\n\r\nTime\tx\ty\r\n9\t5\t20\r\n3\t1\t10\r\n4\t3\t10\r\n".encode("utf-16"),
    ],
)
def test_a_study_pools_the_participants_frames(audio, tmp_path):
    prepare(write_study(tmp_path / "study", audio=audio), tmp_path / "data")
    rows = comparable(tmp_path / "data")
    assert (rows["007"]["score"], rows["007"]["audio"]) == (12, [[2, 10, 1, 0], [5, 20, 0, 0]])
    assert rows["007"]["audio_names"] == ["x mean", "y mean", "x std", "y std"]
    assert (rows["b"]["audio"], rows["b"]["video"], rows["b"]["simulated"]) == ([], [], False)


def test_a_studys_features_are_matched_by_name(tmp_path):
    study = write_study(tmp_path / "study")
    write(study / "b/audio.csv", "Y,time,X\n7,0,1\n8,10,2")
    prepare(study, tmp_path / "data")
    assert comparable(tmp_path / "data")["b"]["audio"] == [[1, 7, 0, 0], [2, 8, 0, 0]]
    write(study / "b/audio.csv", "time,x,z\n0,1,7")
    with pytest.raises(DsgError, match="audio features of b and 007 differ in y mean"):
        prepare(study, tmp_path / "data")


def test_nobody_in_a_study_is_dropped_in_silence(tmp_path):
    with pytest.raises(DsgError, match=r"Labels\.csv, row 3: id c has a label but no interview.*--exclude c"):
        prepare(study := write_study(tmp_path / "study", "id,phq8\n7,12\nc,3"), tmp_path / "data")
    prepare(study, tmp_path / "data", exclude=["c"])
    unlisted = rows_by_id(tmp_path / "data")["b"]
    assert unlisted["score"] is None and "unlabelled" in unlisted["repairs"][0]


def test_the_simulated_cohort_is_seeded_and_marked(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        prepare(simulate_study(tmp_path / name, 5, seed), tmp_path / f"{name}-data")
    first, same, other = (comparable(tmp_path / f"{name}-data") for name in "abc")
    assert first == same != other
    assert all(row["simulated"] and sum(row["item_scores"]) == row["score"] for row in first.values())
    assert "SIMULATED" in (tmp_path / "a-data/README.md").read_text()


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared sample files")
def test_real_tool_output(tmp_path):
    with pytest.raises(DsgError, match="The speakers are") as listing:
        read_interview(SHARED / "tool-output/zoom.vtt", ReadOptions())
    speakers = str(listing.value).split("'")[1::2]
    assert len(speakers) == 5
    assert len(read_interview(SHARED / "tool-output/zoom.vtt", ReadOptions(interviewer=speakers[1:])).turns) > 10

    write(tmp_path / "transcript.txt", PLAIN)
    write(tmp_path / "video.csv", (SHARED / "tool-output/openface.csv").read_bytes())
    video = read_interview(tmp_path, ReadOptions()).video
    frames = pd.read_csv(tmp_path / "video.csv", skipinitialspace=True).query("success == 1 and confidence >= 0.75")
    assert video.values.shape == (1, 2 * 47)
    np.testing.assert_allclose(video.values[0, video.names.index("AU12_r mean")], frames.AU12_r.mean(), 1e-5)

    prepare(SHARED / "primock57/utterances.csv", tmp_path / "data", id_column="consultation", scale="phq9")
    assert len(rows_by_id(tmp_path / "data")) == 57
