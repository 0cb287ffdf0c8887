import json
import shutil
import subprocess

import av
import numpy as np
import pytest
from scipy.io import wavfile

from datasets_dsg import ReadOptions
from datasets_dsg.attribution import UnclearSpeakers
from datasets_dsg.reading import read_interview
from datasets_dsg.recordings import files, speech
from datasets_dsg.recordings.sound import RATE, decode
from datasets_dsg.recordings.voice import NAMES, voice_frames
from modeling_dsg import DsgError
from tests.support.helpers import SHARED, dsg, rows_by_id, served_by, write

ASR = "openai/whisper-tiny"
DIALOGUE = [
    "Good morning. The doctor is on holiday this week.",
    "I have trouble sleeping every night.",
    "Thank you. What about your work?",
    "I feel sad and hopeless every day.",
]
needs_synthesiser = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng on PATH")


def save(path, *channels):
    path.parent.mkdir(parents=True, exist_ok=True)
    wavfile.write(path, RATE, np.stack(channels, 1).astype(np.int16))
    return path


def voiced(folder, lines):
    """The interviewer's and the participant's channels, each with a little of the other, and the answers' times."""
    pieces, times, clock = [], [], 0
    for index, line in enumerate(lines):
        voice = "en-us" if index % 2 else "en-gb+f3"
        subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "-w", folder / "line.wav", line], check=True)
        sound = np.concatenate([np.zeros(RATE), 0.8 * decode(folder / "line.wav")[0]])
        pieces.append(np.outer([0.1, 1] if index % 2 else [1, 0.1], sound))
        times += [clock + 1] * (index % 2)
        clock += len(sound) / RATE
    (folder / "line.wav").unlink()
    return *np.hstack(pieces), times


@pytest.fixture(scope="module")
def channels(tmp_path_factory):
    return voiced(tmp_path_factory.mktemp("voices"), DIALOGUE)


def read(path, **options):
    return read_interview(path, ReadOptions(asr=ASR, **options))


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared sample files")
def test_real_speech_is_transcribed_once(monkeypatch):
    (turn,) = read(SHARED / "tool-output/jfk.flac", participant_only=True).turns
    assert "what your country can do for you" in turn.text and turn.start < 1 and turn.end > 10
    monkeypatch.setattr(speech, "load_weights", None)
    assert read(SHARED / "tool-output/jfk.flac", participant_only=True).turns == [turn]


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


def encode(path, samples, codec="aac"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, rate=44_100, layout="mono")
        stream.bit_rate = 128_000
        frame = av.AudioFrame.from_ndarray(samples.astype(np.int16)[None], layout="mono")
        frame.rate = RATE
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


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
    assert [own.name for own in interview.attribution.speakers if own.is_participant] == ["2041"]

    write(tmp_path / "closed_caption.txt", "[Orla Finch] 14:02:10\nWell?\n\n[2041] 14:02:15\nMy own words.")
    interview = read(tmp_path, participant="2041")
    assert interview.texts == ["My own words."] and len(interview.audio.values) and "clock" in interview.repairs[0]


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
    with pytest.raises(UnclearSpeakers, match=r"SPEAKER_00.*SPEAKER_01"):
        read(recording)
    check_only_the_answers(read(recording, participant="SPEAKER_01"), channels[2])

    segments = [{"start": start, "end": end, "text": text} for (start, end), text in zip(spans, DIALOGUE, strict=True)]
    write(tmp_path / "visit 1.json", json.dumps({"segments": segments}))
    assert read(tmp_path, participant="SPEAKER_01", audio="none").texts == DIALOGUE[1::2]


@needs_synthesiser
def test_a_supplied_transcript_wins_and_picks_out_the_voice(channels, tmp_path):
    save(tmp_path / "recording.wav", channels[0] + channels[1])
    write(tmp_path / "transcript.txt", "Interviewer: Hello.\nParticipant: My own words.")
    with pytest.raises(DsgError, match="--participant-channel"):
        read(tmp_path)
    (tmp_path / "transcript.txt").unlink()
    write(
        tmp_path / "transcript.csv",
        f"start,end,speaker,text\n1,2,doctor,Hello.\n{channels[2][0]},{channels[2][0] + 2},patient,My own words.",
    )
    interview = read(tmp_path)
    features = dict(zip(interview.audio.names, interview.audio.values[0], strict=True))
    assert [turn.text for turn in interview.turns] == ["My own words."]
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


TONE = 8000 * np.sin(2 * np.pi * 120 * np.arange(2 * RATE) / RATE) * np.linspace(0.5, 1, 2 * RATE)


@pytest.mark.parametrize(
    ("suffix", "codec"), [("flac", "flac"), ("mp3", "mp3"), ("mp4", "aac"), ("wma", "wmav2"), ("tta", "tta")]
)
def test_each_format_keeps_the_pitch(suffix, codec, tmp_path):
    assert files.is_recording(encode(tmp_path / f"tone.{suffix}", TONE, codec))
    (samples,) = decode(tmp_path / f"tone.{suffix}")
    values = voice_frames(samples, [(0, RATE)], []).values
    assert np.nanmedian(values[:, NAMES.index("pitch_semitones")]) == pytest.approx(12, abs=0.1)
    assert values[:, NAMES.index("pause")].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "empty"),
        (b"not sound" * 100, {}, "damaged"),
        ([np.zeros(0)], {}, "empty"),
        ([np.zeros(5 * RATE)], {"participant_only": True}, "silent"),
        ([np.random.default_rng(0).normal(0, 300, 5 * RATE)], {"participant_only": True}, "no speech"),
        ([TONE], {}, "--participant-only"),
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
