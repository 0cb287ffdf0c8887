"""A simulated study of two visits, as its tools leave it: a raw REDCap export, and a Zoom folder for each interview."""

import datetime
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

from ..record import SIMULATED_PREFIX
from .cohort import WORDING, Exchange, simulate_dialogue, simulate_items, timed, write_marked, write_table, write_text

EXPORT = "MoodStudy_DATA_2026-09-30_0900.csv"
INTERVIEWER = "Orla Finch"
# Each event, with its days after the first.
VISITS = {"baseline": 0, "month_6": 182}
_FIRST_NAMES = ("Teo", "Mina", "Jonas", "Priya", "Callum", "Ruth", "Idris", "Elena")
_SURNAMES = ("Marsh", "Okafor", "Lindqvist", "Rao", "Byrne", "Castell", "Novak")
_TOWNS = ("Leeds", "Cardiff", "Dundee", "Norwich", "Belfast")


def simulate_redcap_study(folder: str | Path, people: int = 20, seed: int = 0) -> Path:
    """Write the study, with a PHQ-8 and a GAD-7 at each visit. Read it with `--interviewer "Orla Finch"`."""
    folder, wording = Path(folder), tomllib.loads(WORDING.read_text("utf-8"))
    rows: list[dict[str, object]] = []
    for index in range(people):
        random = np.random.default_rng([seed, index])
        record = f"{SIMULATED_PREFIX}{index + 1:03}"
        name = f"{_FIRST_NAMES[index % len(_FIRST_NAMES)]} {_SURNAMES[index % len(_SURNAMES)]}"
        greeting = Exchange("Could you tell me who you are?", f"I'm {name}, and I live in {random.choice(_TOWNS)}.")
        gender = random.choice(["female", "male"])
        rows.append(
            {"record_id": record, "redcap_event_name": "enrolment_arm_1", "gender": gender, "consent_complete": 2}
        )
        severity = random.normal(1.2, 0.9)
        for visit, days in VISITS.items():
            items = simulate_items(random, severity)
            started = datetime.datetime(2026, 1, 12, 10) + datetime.timedelta(days + index)
            meeting = folder / record / visit / f"{started:%Y-%m-%d %H.%M.%S} Mood study interview"
            _write_meeting(meeting, started, name, [greeting, *simulate_dialogue(items, wording, random)])
            anxiety = np.clip(np.round(random.normal(0.8 * severity, 0.7, 7)), 0, 3).astype(int)
            forms = _form("phq8", list(items.values())) | _form("gad7", list(anxiety))
            rows.append({"record_id": record, "redcap_event_name": f"{visit}_arm_1", **forms})
            severity += random.normal(-0.3, 0.7)
    write_table(folder / EXPORT, pd.DataFrame(rows, dtype=object))
    return folder


def _form(name: str, answers: list[int]) -> dict[str, int]:
    items = {f"{name}_{number}": points for number, points in enumerate(answers, 1)}
    return items | {f"{name}_total": sum(answers), f"{name}_complete": 2}


def _write_meeting(folder: Path, started: datetime.datetime, name: str, exchanges: list[Exchange]) -> None:
    def clock(seconds: float) -> str:
        return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}"

    cues = [
        f"{number}\n{clock(cue.start)} --> {clock(cue.end)}\n{cue.speaker}: {cue.text}\n"
        for number, cue in enumerate(timed(exchanges, INTERVIEWER, name), 1)
    ]
    stem = f"GMT{started:%Y%m%d-%H%M%S}_Recording"
    write_marked(folder / f"{stem}.transcript.vtt", "\n".join(["WEBVTT\n", *cues]))
    write_text(folder / f"{stem}newChat.txt", f"00:00:02\t{INTERVIEWER}:\tCan you hear me?\n")
