"""Recordings whose speakers have a microphone each, or come with a transcript or an RTTM file."""

import json

import numpy as np
import pytest

from datasets_dsg import ReadOptions
from datasets_dsg.attribution import UnclearSpeakers
from datasets_dsg.reading import read_interview
from datasets_dsg.recordings import files
from datasets_dsg.recordings.corrections import swap_speakers
from datasets_dsg.recordings.sound import RATE
from modeling_dsg import DsgError
from tests.support.helpers import dsg, rows_by_id, served_by, write
from tests.support.sound import ASR, TONE, encode, needs_synthesiser, random_encoder, read, save, voiced

DIALOGUE = [
    "Good morning. The doctor is on holiday this week.",
    "I have trouble sleeping every night.",
    "Thank you. What about your work?",
    "I feel sad and hopeless every day.",
]


@pytest.fixture(scope="module")
def channels(tmp_path_factory):
    return voiced(tmp_path_factory.mktemp("voices"), DIALOGUE)


@needs_synthesiser
def test_a_report_quotes_only_the_participants_channel(channels, run, steady_server, tmp_path):
    interviewer, participant, times = channels
    recording = save(tmp_path / "visit.wav", interviewer, participant)
    dsg(
        "assess",
        recording,
        "--participant-channel",
        2,
        "--model",
        run / "model",
        "--out",
        tmp_path,
        *served_by(steady_server),
    )
    report = json.loads((tmp_path / "visit.json").read_text())
    assert [turn["start"] for turn in report["transcript"]] == pytest.approx(times, abs=0.3)
    assert "holiday" in report["transcript"][0]["question"] and "holiday" not in str(
        [t["text"] for t in report["transcript"]]
    )
    assert {item["name"]: item["quotes"][0]["turn"] for item in report["items"] if item["quotes"]} == {
        "sleep": 1,
        "mood": 2,
    }
    assert "audio" in report["model"]["missing_inputs"] and "another extractor" in (tmp_path / "visit.html").read_text()


@needs_synthesiser
def test_a_file_per_speaker_equals_a_channel_per_speaker(channels, tmp_path):
    save(tmp_path / "files/interviewer.wav", channels[0])
    save(tmp_path / "files/Participant.wav", channels[1])
    by_file, by_channel = (
        read(tmp_path / "files"),
        read(save(tmp_path / "both.wav", *channels[:2]), participant_channel=2),
    )
    assert by_file.turns == by_channel.turns and np.array_equal(by_file.audio.values, by_channel.audio.values)
    swapped = read_interview(tmp_path / "files", swap_speakers(ReadOptions(asr=ASR)))
    assert swapped.texts == [turn.question for turn in by_file.turns] and swapped.turns[1].question == by_file.texts[0]
    pitch = by_file.audio.names.index("dsg-voice-1/pitch_semitones mean")
    assert swapped.audio.values[:, pitch].min() > by_file.audio.values[:, pitch].max() + 3


def check_only_the_answers(interview, times):
    assert [turn.start for turn in interview.turns] == pytest.approx(times, abs=0.3)
    assert "morning" in interview.turns[0].question and "morning" not in str(interview.texts)
    assert "sleeping" in interview.texts[0] and len(interview.audio.values) == 2


@needs_synthesiser
def test_a_zoom_folder_with_a_track_for_each_speaker(channels, tmp_path):
    encode(tmp_path / "audio1123456789.m4a", (channels[0] + channels[1]) / 2)
    write(tmp_path / "video1123456789.mp4", "")
    write(tmp_path / "chat.txt", "10:00:02 From Orla Finch: Can you hear me?")
    write(tmp_path / "recording.conf", "{}")
    encode(tmp_path / "Audio Record/audioOrlaFinch11123456789.m4a", channels[0])
    encode(tmp_path / "Audio Record/audio204121123456789.m4a", channels[1])
    with pytest.raises(UnclearSpeakers, match=r"'2041' \(\d+ s\), 'OrlaFinch'"):
        read(tmp_path)
    interview = read(tmp_path, interviewer=["Orla Finch"])
    check_only_the_answers(interview, channels[2])
    assert [speaker.name for speaker in interview.attribution.speakers if speaker.is_participant] == ["2041"]

    write(tmp_path / "closed_caption.txt", "[Orla Finch] 14:02:10\nWell?\n\n[2041] 14:02:15\nMy typed words.")
    interview = read(tmp_path, participant="2041")
    assert interview.texts == ["My typed words."] and len(interview.audio.values) and "clock" in interview.repairs[0]


@needs_synthesiser
def test_an_rttm_file_says_who_spoke_when(channels, tmp_path):
    recording = save(tmp_path / "visit 1.wav", (channels[0] + channels[1]) / 2)
    loud = np.abs(channels[1]) > 2 * np.abs(channels[0])
    answers = [
        (start, start + np.flatnonzero(loud[int(start * RATE) :][: 3 * RATE])[-1] / RATE) for start in channels[2]
    ]
    spans = [(1, answers[0][0] - 1), answers[0], (answers[0][1] + 0.8, answers[1][0] - 1), answers[1]]
    lines = [
        f"SPEAKER visit 1 1 {start:.3f} {end - start:.3f} <NA> <NA> SPEAKER_0{n % 2} <NA> <NA>"
        for n, (start, end) in enumerate(spans)
    ]
    write(tmp_path / "visit 1.rttm", "\n".join(lines))
    with pytest.raises(UnclearSpeakers, match=r"(?s)SPEAKER_00 at 00:0.*morning.*SPEAKER_01 at 00:0.*sleeping"):
        read(recording)
    check_only_the_answers(read(recording, participant="SPEAKER_01"), channels[2])

    segments = [{"start": start, "end": end, "text": text} for (start, end), text in zip(spans, DIALOGUE, strict=True)]
    write(tmp_path / "visit 1.json", json.dumps({"segments": segments}))
    assert read(tmp_path, participant="SPEAKER_01", audio="none").texts == DIALOGUE[1::2]


@needs_synthesiser
def test_a_supplied_transcript_wins_and_picks_out_the_voice(channels, tmp_path):
    save(tmp_path / "recording.wav", channels[0] + channels[1])
    write(tmp_path / "transcript.txt", "Interviewer: Hello.\nParticipant: My typed words.")
    with pytest.raises(DsgError, match="--participant-channel"):
        read(tmp_path)
    (tmp_path / "transcript.txt").unlink()
    write(
        tmp_path / "transcript.csv",
        f"start,end,speaker,text\n1,2,doctor,Hello.\n{channels[2][0]},{channels[2][0] + 2},patient,My typed words.",
    )
    interview = read(tmp_path)
    features = dict(zip(interview.audio.names, interview.audio.values[0], strict=True))
    assert [turn.text for turn in interview.turns] == ["My typed words."]
    assert (
        features["dsg-voice-1/words_per_second mean"] == pytest.approx(1.5) and features["dsg-voice-1/pause mean"] < 0.2
    )


@needs_synthesiser
def test_a_study_of_recordings_runs(quick, steady_server, tmp_path):
    answers = ["I sleep well and I enjoy my work.", "I feel sad every day.", "I am tired all the time.", "I am happy."]
    for index, answer in enumerate(answers):
        save(tmp_path / f"study/p{index}/interview.wav", *voiced(tmp_path, ["How are you?", answer])[:2])
    write(tmp_path / "study/labels.csv", "id,phq8,split\np0,1,train\np1,18,train\np2,12,train\np3,0,test")
    dsg("run", tmp_path / "study", "--out", tmp_path / "run", "--participant-channel", 2, *quick)
    row = rows_by_id(tmp_path / "run/data")["p3"]
    assert "happy" in row["text"][0] and row["audio"].shape == (1, 34) and np.isfinite(row["audio"]).all()
    features = json.loads((tmp_path / "run/model/config.json").read_text())["training"]["features"]
    assert (features["audio"], features["asr"]) == ("dsg-voice-1", ASR)
    arguments = ["--model", tmp_path / "run/model", "--out", tmp_path / "out", *served_by(steady_server)]
    dsg("assess", tmp_path / "study/p3", "--participant-channel", 2, *arguments)
    alone, in_the_run = (json.loads((tmp_path / name).read_text()) for name in ("out/p3.json", "run/reports/p3.json"))
    # Only the study's table knows the label.
    assert alone == in_the_run | {"label": None}


@needs_synthesiser
def test_a_model_records_its_speech_encoder_and_refuses_other_features(channels, quick, steady_server, tmp_path):
    for index in range(4):
        save(tmp_path / f"study/p{index}/interview.wav", (channels[0] + channels[1]) / (2 + index))
        rows = f"1,2,doctor,Hello.\n{channels[2][0]},{channels[2][0] + 2},patient,I sleep {index} hours."
        write(tmp_path / f"study/p{index}/transcript.csv", f"start,end,speaker,text\n{rows}")
    write(tmp_path / "study/labels.csv", "id,phq8,split\np0,1,train\np1,18,train\np2,12,train\np3,0,test")
    encoder = random_encoder(tmp_path / "small-encoder")
    dsg("run", tmp_path / "study", "--out", tmp_path / "run", "--audio", encoder, *quick)
    config = (tmp_path / "run/model/config.json").read_text()
    assert json.loads(config)["training"]["features"]["audio"].startswith("small-encoder@folder-")
    assert str(tmp_path) not in config and rows_by_id(tmp_path / "run/data")["p3"]["audio"].shape == (1, 32)
    assess = ["assess", tmp_path / "study/p3", "--model", tmp_path / "run/model", "--out", tmp_path / "out"]
    assert "Pass --audio FOLDER" in dsg(*assess, *served_by(steady_server), fails=True)
    assert "not dsg-voice-1" in dsg(*assess, "--audio", "dsg-voice-1", *served_by(steady_server), fails=True)
    dsg(*assess, "--audio", encoder, *served_by(steady_server))
    assert "audio" not in json.loads((tmp_path / "out/p3.json").read_text())["model"]["missing_inputs"]


def test_an_encoder_is_refused_for_a_study_without_recordings(study, tmp_path):
    assert "needs recordings" in dsg("prepare", study, "--audio", "some/encoder", "--out", tmp_path, fails=True)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "empty"),
        (b"not sound" * 100, {}, "damaged"),
        ([np.zeros(0)], {}, "empty"),
        ([np.zeros(5 * RATE)], {"participant_only": True}, "silent"),
        ([np.random.default_rng(0).normal(0, 300, 5 * RATE)], {"participant_only": True}, "no speech"),
        ([TONE], {}, "no speech"),
        ([TONE], {"participant_channel": 1}, "1 channel"),
        ([TONE, TONE / 2], {"participant_channel": 1}, "same sound"),
    ],
)
def test_a_recording_that_cannot_be_used_says_why(content, options, message, tmp_path):
    path = write(tmp_path / "a.wav", content) if isinstance(content, bytes) else save(tmp_path / "a.wav", *content)
    with pytest.raises(DsgError, match=rf"a\.wav.*{message}"):
        read(path, **options)


def test_without_the_extra_the_message_gives_the_command(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda name: None)
    with pytest.raises(DsgError, match=r'pip install "\.\[audio\]"'):
        read(write(tmp_path / "a.wav", ""))
