"""The turns and the voice features of a recorded interview."""

import math
import threading
from pathlib import Path

from modeling_dsg.errors import DsgError

from ..interview import Steps, Turn, checked_turns
from ..options import ReadOptions
from ..readers.pooling import pool
from ..readers.speakers import PAUSE_BETWEEN_TURNS, to_turns
from ..readers.times import Cue
from .sound import RATE, Voices, read_voices
from .speech import WHISPER_SECONDS, Span, shared_recogniser, speech_spans
from .voice import voice_frames

# The models use every core by themselves, and several decoded recordings would not fit in memory.
_ONE_AT_A_TIME = threading.Lock()


def read_recording(
    paths: list[Path], turns: list[Turn] | None, options: ReadOptions, repairs: list[str]
) -> tuple[list[Turn], Steps]:
    """`turns` are those of a supplied transcript, which wins over the recogniser."""
    with _ONE_AT_A_TIME:
        voices = read_voices(paths, options.participant_channel)
        has_times = turns is not None and any(not math.isnan(turn.start) for turn in turns)
        if not (voices.is_separate or options.participant_only or has_times):
            raise DsgError(
                f"{paths[0]}: nothing tells the participant's speech from the interviewer's. Supply one of: "
                "--participant-channel N, if they have a channel of their own; a folder with participant.wav and "
                "interviewer.wav; a transcript with speakers and times; or --participant-only, if nobody else speaks."
            )
        speech = speech_spans(voices.participant)
        if not speech:
            raise DsgError(
                f"{paths[0]} is silent, or holds no speech of the participant's. Check the file and the channel."
            )
        if turns is None:
            turns = checked_turns(_transcribe(voices, speech, options), str(paths[0]))
            repairs.append(f"transcribed by {shared_recogniser(options.asr).source.name}, which can mishear words")
        if options.audio == "none":
            return turns, Steps()
        return turns, pool([voice_frames(voices.participant, speech, turns)], turns, "audio", repairs)


def _transcribe(voices: Voices, speech: list[Span], options: ReadOptions) -> list[Turn]:
    sounds = {"Participant": voices.participant}
    spans = [(*span, "Participant") for span in speech]
    if voices.interviewer is not None:
        sounds["Interviewer"] = voices.interviewer
        spans += [(*span, "Interviewer") for span in speech_spans(voices.interviewer)]
    # Whisper is more accurate on whole sentences, so a speaker's stretches are joined across short pauses.
    clips: list[tuple[int, int, str]] = []
    for start, end, speaker in sorted(spans):
        first, last, previous = clips[-1] if clips else (0, 0, "")
        if speaker == previous and start - last < PAUSE_BETWEEN_TURNS * RATE and end - first <= WHISPER_SECONDS * RATE:
            clips[-1] = (first, end, speaker)
        else:
            clips.append((start, end, speaker))
    texts = shared_recogniser(options.asr).transcribe(
        [sounds[who][start:end] for start, end, who in clips], options.language
    )
    cues = [Cue(text, who, start / RATE, end / RATE) for text, (start, end, who) in zip(texts, clips, strict=True)]
    return to_turns(cues, ReadOptions(), "")
