"""How many words of real conversations go to the right speaker, and how often the right participant is chosen.

python benchmarks/speakers.py DATA [--asr openai/whisper-small]

A word counts if the people who annotated the clip have exactly one speaker at its middle.
"""

import argparse
import re
import time
from collections import Counter
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

import pandas as pd

from datasets_dsg import limits
from datasets_dsg.read.cues import Cue
from datasets_dsg.read.files import File
from datasets_dsg.read.rttm import read_rttm
from datasets_dsg.recordings.activity import speech_spans
from datasets_dsg.recordings.dialogue import answerer
from datasets_dsg.recordings.diarization import LIKELY, Phrase, Voices
from datasets_dsg.recordings.sound import RATE, decode, mono
from datasets_dsg.recordings.transcription import Track, Transcriber, Word
from datasets_dsg.runtime.store import Store

GROUPS = {
    "two speakers": ["phone", "dev00", "dev01", "trn03"],
    "three or four": ["trn04", "trn05", "trn06", "trn07", "trn08", "trn09", "tst00", "tst01"],
}


def tally(words: Sequence[Word], phrases: Sequence[Phrase], turns: Sequence[Cue]) -> Counter[str]:
    """With DSG's names matched to the annotators' in the best way."""
    pairs, in_doubt = Counter[tuple[str, str]](), 0
    for middle in ((word.start + word.end) / 2 for word in words):
        if len(speaking := {turn.speaker for turn in turns if turn.start <= middle <= turn.end}) == 1:
            phrase = next(phrase for phrase in phrases if phrase.start <= middle <= phrase.end)
            if phrase.speaker and phrase.certainty >= LIKELY:
                pairs[speaking.pop(), phrase.speaker] += 1
            else:
                in_doubt += 1
    names, ours = {turn.speaker for turn in turns}, sorted({phrase.speaker for phrase in phrases})
    right = max(sum(map(pairs.__getitem__, zip(order, ours, strict=False))) for order in permutations(names))
    return Counter({"right": right, "wrong": pairs.total() - right, "in doubt": in_doubt})


def described(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count} ({count / max(1, counts.total()):.1%})" for name, count in counts.items())


def words_to_speakers(folder: Path, asr: str) -> None:
    for title, names in GROUPS.items():
        sounds = [mono(decode(folder / f"{name}.flac", [])) for name in names]
        started = time.process_time()
        tracks = [Track(samples, speech_spans(samples)) for samples in sounds]
        seconds, counts = time.process_time() - started, Counter[str]()
        for name, track, heard in zip(
            names, tracks, Transcriber(asr, "en", Store("transcriptions"))(tracks), strict=True
        ):
            turns = read_rttm(File.read(folder / f"{name}.reference.txt", limits.TRANSCRIPT_BYTES))
            count = len({turn.speaker for turn in turns})
            started = time.process_time()
            phrases = Voices(track.samples, heard.words).phrases(count if count > 2 else None) if heard.words else []
            seconds += time.process_time() - started
            counts.update(found := tally(heard.words, phrases, turns))
            print(f"  {name}: {described(found)}")
        hours = sum(map(len, sounds)) / RATE / 3600
        print(f"{title}: {described(counts)}; {seconds / hours:.0f} core-seconds an hour")


def participants(utterances: Path) -> None:
    """From people's transcripts of consultations, so this tests the rule and not the recogniser."""
    chosen = Counter[str]()
    for _, rows in pd.read_csv(utterances).dropna().sort_values("start").groupby("consultation"):
        phrases = [
            Phrase(sentence, row.speaker, row.start, row.end)
            for row in rows.itertuples()
            for sentence in re.split(r"(?<=[.?!]) +", re.sub(r"<[^>]*>", "", row.text).strip())
            if sentence
        ]
        chosen[answerer(phrases) or "DSG asks"] += 1
    print(f"taken as the participant: {described(chosen)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--asr", default="openai/whisper-small")
    options = parser.parse_args()
    participants(options.data / "primock57/utterances.csv")
    words_to_speakers(options.data / "voices/conversations", options.asr)
