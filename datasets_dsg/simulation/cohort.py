"""A seeded, simulated PHQ-8 study. It exercises the software and says nothing about accuracy."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from modeling_dsg.scales import SCALES

from ..corpora.interview_files import SIMULATED_MARK
from ..outputs import file_digest, write_private
from ..read.cues import Cue
from ..read.times import WORDS_PER_SECOND
from ..record import SIMULATED_NOTICE, SIMULATED_PREFIX

WORDING = Path(__file__).with_name("simulation.toml")
FRAME_RATE = 4
DISCUSSED_SHARE = 0.7
# How each feature moves with the score.
FEATURES = {
    "audio": {"loudness": -1.0, "pitch_range": -1.0, "jitter": 0.7, "mfcc_1": 0.0, "mfcc_2": 0.0},
    "video": {"AU04_r": 1.0, "AU12_r": -1.0, "AU15_r": 0.7, "AU45_r": 0.0, "pose_Rx": 0.0},
}


@dataclass(frozen=True)
class Exchange:
    question: str
    answer: str
    # The item that the answer is about, if any.
    item: str = ""


def simulate_dialogue(
    item_scores: Mapping[str, int], wording: Mapping[str, Any], random: np.random.Generator
) -> list[Exchange]:
    def pick(options: list[str]) -> str:
        return options[random.integers(len(options))]

    def spoken(words: str) -> str:
        sentence = pick(wording["openers"]) + words
        return f"{sentence[0].upper()}{sentence[1:]}."

    exchanges = []
    for item, points in item_scores.items():
        if random.random() < DISCUSSED_SHARE:
            phrases = wording["items"][item]
            words = pick(phrases["denied"])
            if points:
                words = f"{pick(phrases['reported'])}, {pick(wording['frequencies'][points - 1])}"
            exchanges.append(Exchange(pick(phrases["questions"]), spoken(words), item))
    for topic in random.choice(len(wording["small_talk"]), 2, replace=False):
        question, *answers = wording["small_talk"][topic]
        exchanges.append(Exchange(question, spoken(pick(answers))))
    return [exchanges[index] for index in random.permutation(len(exchanges))]


def simulate_items(random: np.random.Generator, severity: float | None = None) -> dict[str, int]:
    severity = random.normal(1.0, 0.9) if severity is None else severity
    return {item: int(np.clip(round(random.normal(severity, 0.6)), 0, 3)) for item in SCALES["phq8"].items}


def timed(exchanges: list[Exchange], interviewer: str = "Interviewer", participant: str = "Participant") -> list[Cue]:
    cues, clock = [], 0.0
    for exchange in exchanges:
        for speaker, text in ((interviewer, exchange.question), (participant, exchange.answer)):
            end = clock + 1 + len(text.split()) / WORDS_PER_SECOND
            cues.append(Cue(text, speaker, round(clock, 2), round(end, 2)))
            clock = end + 0.5
    return cues


def write_marked(path: Path, transcript: str) -> None:
    """Write a transcript, and the mark that says that this very transcript is simulated."""
    write_text(path, transcript)
    write_text(path.with_name(SIMULATED_MARK), f"{SIMULATED_NOTICE}\n{file_digest(path)}\n")


def write_simulated_transcript(folder: Path, exchanges: list[Exchange]) -> float:
    """Returns its length in seconds."""
    cues = timed(exchanges)
    table = pd.DataFrame(cues)[["start", "end", "speaker", "text"]]
    write_marked(folder / "transcript.csv", table.to_csv(index=False, lineterminator="\n"))
    return cues[-1].end


def _frames(modality: str, seconds: float, shift: float, random: np.random.Generator) -> pd.DataFrame:
    times = np.arange(0, seconds, 1 / FRAME_RATE)
    loadings = np.array(list(FEATURES[modality].values()))
    # People differ for other reasons too, which keeps the signal weak however long they talk.
    own_level = shift * loadings + random.normal(size=len(loadings))
    values = own_level + random.normal(size=(len(times), len(loadings)))
    return pd.DataFrame({"time": times} | dict(zip(FEATURES[modality], values.T.round(3), strict=True)))


def simulate_study(
    folder: str | Path, people: int = 40, seed: int = 0, audio_signal: float = 0.5, video_signal: float = 0.5
) -> Path:
    """Write a study folder. A signal is the features' shift, in spreads between people, per spread of the score."""
    folder = Path(folder)
    wording = tomllib.loads(WORDING.read_text("utf-8"))
    labels = []
    for index in range(people):
        random = np.random.default_rng([seed, index])
        name, items = f"{SIMULATED_PREFIX}{index + 1:03}", simulate_items(random)
        seconds = write_simulated_transcript(folder / name, simulate_dialogue(items, wording, random))
        standard_score = (sum(items.values()) - 9) / 6
        for modality, signal in (("audio", audio_signal), ("video", video_signal)):
            write_table(folder / name / f"{modality}.csv", _frames(modality, seconds, signal * standard_score, random))
        labels.append(
            {"id": name, "gender": random.choice(["female", "male"]), "split": _split(index)}
            | {f"phq8_{number}": points for number, points in enumerate(items.values(), 1)}
        )
    write_table(folder / "labels.csv", pd.DataFrame(labels))
    return folder


def _split(index: int) -> str:
    """Of every 20 people 11 train, 5 validate and 4 test."""
    return "test" if index % 5 == 4 else "validation" if index % 20 in (3, 8, 13, 17, 18) else "train"


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_text(path, table.to_csv(index=False, lineterminator="\n"))


def write_text(path: Path, text: str) -> None:
    """An untouched file lets a repeated demo skip its finished steps."""
    if not path.is_file() or path.read_bytes() != text.encode():
        write_private(path, text)
