"""Inputs of realistic size: PriMock57's consultations, and simulated files that serve for timing alone."""

import io
import tarfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

from datasets_dsg.options import ReadOptions
from datasets_dsg.reading import read_interview
from datasets_dsg.record import Interview
from datasets_dsg.simulation.cohort import (
    WORDING,
    Exchange,
    simulate_dialogue,
    simulate_items,
    write_simulated_transcript,
    write_table,
)

FIRST_PARTICIPANT = 300
USUAL_WORDS = 1500
# The participant's.
WORDS_IN_AN_HOUR = 7000


def consultations(utterances: Path, count: int | None = None) -> list[Interview]:
    """The nearest in length to a usual interview come first."""
    table = pd.read_csv(utterances, keep_default_na=False).sort_values("start", kind="stable")
    table["text"] = table.text.str.replace(r"<[^>]*>", "", regex=True).str.strip()
    spoken = {str(name): rows for name, rows in table[table.text != ""].groupby("consultation")}
    names = sorted(spoken, key=lambda name: abs(len(" ".join(spoken[name].text).split()) - USUAL_WORDS))[:count]
    patient = ReadOptions(participant="patient")
    return [read_interview([*zip(spoken[n].speaker, spoken[n].text, strict=True)], patient, n) for n in names]


def write_hours(utterances: Path, folder: Path, count: int) -> list[Path]:
    """Consultations joined to an hour each, in a different order every time."""
    interviews, paths = consultations(utterances), [folder / f"{number}.txt" for number in range(count)]
    folder.mkdir(parents=True)
    for seed, path in enumerate(paths):
        order = np.random.default_rng(seed).permutation(len(interviews))
        turns = [turn for index in order for turn in interviews[index].turns]
        within = np.cumsum([len(turn.text.split()) for turn in turns]).searchsorted(WORDS_IN_AN_HOUR) + 1
        lines = (f"Interviewer: {turn.question}\nParticipant: {turn.text}\n" for turn in turns[:within])
        path.write_text("".join(lines), "utf-8")
    write_table(folder / "labels.csv", pd.DataFrame({"id": range(count), "phq8": np.arange(count) % 25}))
    return paths


def dialogue(seed: int, turns: int) -> list[Exchange]:
    """Numbered, so that no statement repeats and no cache helps."""
    random, wording = np.random.default_rng(seed), tomllib.loads(WORDING.read_text("utf-8"))
    exchanges: list[Exchange] = []
    while len(exchanges) < turns:
        exchanges += simulate_dialogue(simulate_items(random), wording, random)
    return [Exchange(e.question, f"{e.answer[:-1]} since {seed}/{n}.") for n, e in enumerate(exchanges[:turns])]


def write_interview(folder: Path, seed: int, turns: int) -> Path:
    """With a frame a second, of as many audio and video features as E-DAIC has."""
    random, times = np.random.default_rng(seed), np.arange(write_simulated_transcript(folder, dialogue(seed, turns)))
    for name, width in (("audio", 39), ("video", 49)):
        frames = pd.DataFrame(random.normal(seed % 25 / 25, size=(len(times), width)).round(3)).add_prefix(name)
        write_table(folder / f"{name}.csv", frames.assign(time=times))
    return folder


def write_study(folder: Path, people: int, turns: int) -> Path:
    for person in range(people):
        write_interview(folder / str(person), person, turns)
    splits = ["test" if person % 5 == 4 else "train" for person in range(people)]
    write_table(
        folder / "labels.csv", pd.DataFrame({"id": range(people), "phq8": np.arange(people) % 25, "split": splits})
    )
    return folder


def write_edaic(folder: Path, people: int) -> list[Path]:
    """Returns the archives. They are links to one file, which neither reader notices."""
    numbers = range(FIRST_PARTICIPANT, FIRST_PARTICIPANT + people)
    write_table(folder / "train_split.csv", pd.DataFrame({"Participant_ID": numbers, "PHQ_Score": 3}))
    first, *others = (folder / f"{number}_P.tar.gz" for number in numbers)
    _write_archive(first, FIRST_PARTICIPANT)
    for path in others:
        path.hardlink_to(first)
    return [first, *others]


def _write_archive(path: Path, number: int) -> None:
    """Sixteen minutes: 96,000 audio and 29,000 video frames, and 250 MB of other features that go unread."""
    random = np.random.default_rng(number)
    audio = pd.DataFrame(random.normal(size=(96_000, 39))).add_prefix("mfcc_").assign(frameTime=np.arange(96_000) / 100)
    video = pd.DataFrame(random.normal(size=(29_000, 49))).add_prefix("face_")
    video = video.assign(timestamp=np.arange(29_000) / 30, confidence=0.98, success=1)
    starts = 6.0 * np.arange(150)
    transcript = pd.DataFrame({"Start_Time": starts, "End_Time": starts + 4, "Text": "so so"})
    unread = pd.DataFrame(random.random((1000, 250))).to_csv(float_format="%.7f") * 25
    # The real order is not published, so the files that go unread are spread evenly.
    members = {
        "densenet201.csv": unread,
        "Transcript.csv": transcript.to_csv(index=False),
        "BoAW_openSMILE_2.3.0_MFCC.csv": unread,
        "OpenSMILE2.3.0_mfcc.csv": audio.to_csv(index=False, sep=";", float_format="%e"),
        "BoAW_openSMILE_2.3.0_eGeMAPS.csv": unread,
        "OpenFace2.1.0_Pose_gaze_AUs.csv": video.to_csv(index=False, float_format="%.3f"),
        "vgg16.csv": unread,
    }
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, text in members.items():
            member = tarfile.TarInfo(f"{number}_{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
