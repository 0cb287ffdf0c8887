"""The turns and the voice features of a recorded interview."""

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from modeling_dsg.errors import DsgError

from ..attribution import Speaker
from ..options import ReadOptions
from ..read.cues import Cue, Transcript
from ..read.pooling import check_same_clock, pool, share_a_clock
from ..read.roles import Role, identity, role_of
from ..read.speakers import choose_participant
from ..read.turns import PAUSE_BETWEEN_TURNS, to_interview
from ..record import Interview, Turn
from ..runtime.owners import claim, owner_of
from .files import mixed_recording
from .sound import RATE, Voices, seconds_of, voices_of_channels, voices_of_tracks, voices_of_turns
from .speech import WHISPER_SECONDS, Span, shared_recogniser, speech_spans
from .voice import voice_frames

# The models use every core by themselves, and several decoded recordings would not fit in memory.
_ONE_AT_A_TIME = threading.Lock()
# Tracks whose lengths differ by more did not start together, or did not end together.
TRACK_SLACK_SECONDS = 2.0


@dataclass
class _Sound:
    path: Path
    voices: Voices
    # For the terminal.
    participant: str = "Participant"
    others: str = "Interviewer"


def read_recording(
    recordings: Sequence[Path],
    tracks: Mapping[Path, str],
    speaker_turns: Sequence[Cue],
    interview: Interview | None,
    options: ReadOptions,
) -> Interview:
    """`interview` is that of a supplied transcript, which wins over the recogniser."""
    with _ONE_AT_A_TIME:
        repairs: list[str] = []
        sound = _separate(recordings, tracks, speaker_turns, interview, options, repairs)
        has_times = interview is not None and any(not math.isnan(turn.start) for turn in interview.turns)
        if not (sound.voices.is_separate or has_times or (options.participant_only and not _has_others(interview))):
            raise DsgError(
                f"{sound.path}: nothing tells the participant's speech from the interviewer's. Supply one of: "
                "--participant-channel N, if they have a channel of their own; a file per speaker; a transcript with "
                "speakers and times; an RTTM file of who spoke when; or --participant-only, if nobody else speaks. "
                "To read a transcript without the voice, pass --audio none."
            )
        used: list[str] = []
        if not (speech := speech_spans(sound.voices.participant, used)):
            raise DsgError(
                f"{sound.path} is silent, or holds no speech of the participant's. Check the file and the channel."
            )
        if interview is None:
            interview = _transcribe(sound, speech, options, used)
            repairs.append(f"transcribed by {shared_recogniser(options.asr).source.name}, which can mishear words")
        claim((owner_of(interview.texts), key) for key in used)
        interview.repairs += repairs
        if options.audio != "none":
            frames = voice_frames(sound.voices.participant, speech, interview.turns)
            # Zoom's saved captions carry the time of day, but a track of the participant's own needs no times.
            if sound.voices.is_separate and not share_a_clock(frames, interview.turns):
                interview.turns = [Turn(turn.text, turn.question) for turn in interview.turns]
                interview.repairs.append("the transcript's times are not on the recording's clock, and are not used")
            check_same_clock(frames, interview.turns, str(sound.path))
            interview.audio = pool([frames], interview.turns, "audio", interview.repairs)
        return interview


def _has_others(interview: Interview | None) -> bool:
    return bool(interview and any(turn.question for turn in interview.turns))


def _own_names(speakers: Sequence[Speaker], interview: Interview | None, options: ReadOptions, place: Path) -> set[str]:
    """Which of a recording's speakers are the participant. A transcript has settled that, and may match none."""
    if (
        interview is None
        or interview.attribution is None
        or not any(own.name for own in interview.attribution.speakers)
    ):
        return choose_participant(speakers, options, str(place))
    known = {identity(own.name) for own in interview.attribution.speakers if own.is_participant}
    return {
        identity(own.name) for own in speakers if identity(own.name) in known or role_of(own.name) is Role.PARTICIPANT
    }


def _separate(
    recordings: Sequence[Path],
    tracks: Mapping[Path, str],
    speaker_turns: Sequence[Cue],
    interview: Interview | None,
    options: ReadOptions,
    repairs: list[str],
) -> _Sound:
    mixed = mixed_recording(recordings) if not tracks or speaker_turns or _is_zoom(tracks) else None
    if tracks:
        lengths = {path: seconds_of(path) or 0.0 for path in tracks}
        speakers = [Speaker(name, 0, seconds=lengths[path]) for path, name in tracks.items()]
        # A file named participant.* says whose it is, whatever the participant is called.
        named = options if _is_zoom(tracks) else replace(options, participant=None)
        names = _own_names(speakers, interview, named, next(iter(tracks)).parent)
        own = [path for path, name in tracks.items() if identity(name) in names]
        is_aligned = not _is_zoom(tracks) or np.ptp(list(lengths.values())) < TRACK_SLACK_SECONDS
        if own and (is_aligned or not (interview and mixed)):
            repairs += [] if is_aligned else ["the speakers' files differ in length, so questions may be out of step"]
            others = [path for path in tracks if path not in own]
            return _Sound(
                own[0],
                voices_of_tracks(own, others),
                *(_joined(map(tracks.__getitem__, side)) for side in (own, others)),
            )
    if mixed is None:
        raise DsgError(
            f"{next(iter(tracks)).parent}: none of the speakers' files ({_joined(tracks.values())}) is named as the "
            "transcript's participant. Name theirs participant.*, beside the transcript."
        )
    if speaker_turns and interview is None:
        seconds = dict.fromkeys((cue.speaker for cue in speaker_turns), 0.0)
        for cue in speaker_turns:
            seconds[cue.speaker] += cue.end - cue.start
        names = _own_names([Speaker(name, 0, seconds=own) for name, own in seconds.items()], None, options, mixed)
        sides = [[cue for cue in speaker_turns if (identity(cue.speaker) in names) is side] for side in (True, False)]
        voices, lost = voices_of_turns(mixed, *sides)
        repairs += (
            [f"{lost:.0f} s in which the participant talks over someone are not transcribed"] if lost >= 1 else []
        )
        return _Sound(mixed, voices, *(_joined(cue.speaker for cue in side) for side in sides))
    return _Sound(mixed, voices_of_channels(mixed, options.participant_channel))


def _is_zoom(tracks: Mapping[Path, str]) -> bool:
    return any(path.stem != name for path, name in tracks.items())


def _joined(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def _transcribe(sound: _Sound, speech: list[Span], options: ReadOptions, used: list[str]) -> Interview:
    samples = {sound.participant: sound.voices.participant}
    spans = [(*span, sound.participant) for span in speech]
    if sound.voices.interviewer is not None:
        samples[sound.others] = sound.voices.interviewer
        spans += [(*span, sound.others) for span in speech_spans(sound.voices.interviewer, used)]
    # Whisper is more accurate on whole sentences, so a speaker's stretches are joined across short pauses.
    clips: list[tuple[int, int, str]] = []
    for start, end, speaker in sorted(spans):
        first, last, previous = clips[-1] if clips else (0, 0, "")
        if speaker == previous and start - last < PAUSE_BETWEEN_TURNS * RATE and end - first <= WHISPER_SECONDS * RATE:
            clips[-1] = (first, end, speaker)
        else:
            clips.append((start, end, speaker))
    sounds = [samples[who][start:end] for start, end, who in clips]
    texts = shared_recogniser(options.asr).transcribe(sounds, options.language, used)
    cues = [Cue(text, who, start / RATE, end / RATE) for text, (start, end, who) in zip(texts, clips, strict=True)]
    roles = ReadOptions(participant=sound.participant, interviewer=[sound.others])
    return to_interview(Transcript(str(sound.path), cues), roles)
