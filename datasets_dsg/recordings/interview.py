"""The turns and the voice features of a recorded interview."""

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from modeling_dsg.errors import DsgError

from ..attribution import Speaker, listed
from ..options import ReadOptions
from ..read.cues import Cue
from ..read.frames import Frames
from ..read.pooling import check_same_clock, pool, share_a_clock
from ..read.roles import Role, identity, role_of
from ..read.speakers import choose_participant
from ..record import Interview, Turn
from ..runtime.devices import release_memory
from ..runtime.store import Store
from . import dialogue, microphones
from .activity import speech_spans
from .diarization import Phrase, Voices, phrases_by_rttm, phrases_of_one, speaker_name
from .files import mixed_recording, require_speakers_extra
from .sound import RATE, decode, listed_times, mono, seconds_of
from .transcription import Track, Transcriber, Word
from .voice import Extractor, extractor_named

# The models use every core by themselves, and several decoded recordings would not fit in memory.
_ONE_AT_A_TIME = threading.Lock()
# Files whose lengths differ by more did not start together, or did not end together.
TRACK_SLACK_SECONDS = 2.0


@dataclass(frozen=True)
class _Recording:
    path: Path
    # One track that all share, or else the participant's and then perhaps the others'.
    tracks: Sequence[Track]
    # Whose each track is. Empty for a shared one.
    names: Sequence[str] = ()


def read_recording(
    recordings: Sequence[Path],
    speaker_files: Mapping[Path, str],
    speaker_turns: Sequence[Cue],
    transcript: Interview | None,
    options: ReadOptions,
) -> Interview:
    """A supplied `transcript` wins over the recogniser. `speaker_turns` are those of an RTTM file."""
    with _ONE_AT_A_TIME:
        extractor, repairs = None if options.audio == "none" else extractor_named(options.audio), list[str]()
        recording = _open(recordings, speaker_files, transcript, options, repairs)
        if transcript and not recording.names:
            _check_picks_out_the_voice(transcript, recording.path, options)
        if not recording.tracks[0].speech:
            raise _silent(recording.path)
        if transcript:
            interview, track = transcript, recording.tracks[0]
        else:
            interview, track = _transcribed(recording, speaker_turns, options, repairs)
        interview.repairs += dict.fromkeys(repairs)
        if extractor:
            _add_voice(interview, extractor, track, recording)
        return interview


def _silent(path: Path) -> DsgError:
    return DsgError(f"{path} is silent, or holds no speech of the participant's. Check the file and the channel.")


def _check_picks_out_the_voice(transcript: Interview, path: Path, options: ReadOptions) -> None:
    has_times = any(not math.isnan(turn.start) for turn in transcript.turns)
    is_alone = options.participant_only and not any(turn.question for turn in transcript.turns)
    if not (has_times or is_alone):
        raise DsgError(
            f"{path}: its transcript has no times, so the participant's voice cannot be picked out. Pass --audio none "
            "to read the transcript alone, or --participant-channel N if they have a channel to themselves. Or move "
            "the transcript away, and DSG transcribes the recording."
        )


def _open(
    recordings: Sequence[Path],
    speaker_files: Mapping[Path, str],
    transcript: Interview | None,
    options: ReadOptions,
    repairs: list[str],
) -> _Recording:
    is_zoom = any(path.stem != name for path, name in speaker_files.items())
    mixed = mixed_recording(recordings) if is_zoom or not speaker_files else None
    lengths = {path: seconds_of(path) or 0.0 for path in speaker_files}
    # A file named participant.* says whose it is, whatever the participant is called.
    naming = options if is_zoom else replace(options, participant=None)
    theirs = _participants_files(speaker_files, lengths, transcript, naming) if speaker_files else []
    is_aligned = not is_zoom or np.ptp(list(lengths.values())) < TRACK_SLACK_SECONDS
    if theirs and (is_aligned or not (transcript and mixed)):
        repairs += [] if is_aligned else ["the speakers' files differ in length, so questions may be out of step"]
        others = [path for path in speaker_files if path not in theirs]
        path, sounds = theirs[0], microphones.from_files(theirs, others, repairs)
        names = [_joined(speaker_files[path] for path in side) for side in (theirs, others) if side]
    elif mixed is None:
        raise DsgError(
            f"{next(iter(speaker_files)).parent}: none of the speakers' files ({_joined(speaker_files.values())}) is "
            "named as the transcript's participant. Name theirs participant.*, beside the transcript."
        )
    elif options.participant_channel:
        path, sounds = mixed, microphones.from_channel(mixed, options.participant_channel, repairs)
        names = ["Participant", "Interviewer"]
    else:
        path, sounds, names = mixed, [mono(decode(mixed, repairs))], []
    return _Recording(path, [Track(samples, speech_spans(samples)) for samples in sounds], names)


def _participants_files(
    speaker_files: Mapping[Path, str], lengths: Mapping[Path, float], transcript: Interview | None, options: ReadOptions
) -> list[Path]:
    """A transcript that names its speakers has settled who the participant is, and may match no file."""
    named = (
        [speaker for speaker in transcript.attribution.speakers if speaker.name]
        if transcript and transcript.attribution
        else []
    )
    if named:
        chosen = {identity(speaker.name) for speaker in named if speaker.is_participant}
        chosen |= {identity(name) for name in speaker_files.values() if role_of(name) is Role.PARTICIPANT}
    else:
        speakers = [Speaker(name, 0, seconds=lengths[path]) for path, name in speaker_files.items()]
        chosen = choose_participant(speakers, options, str(next(iter(speaker_files)).parent))
    return [path for path, name in speaker_files.items() if identity(name) in chosen]


def _joined(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def _transcribed(
    recording: _Recording, speaker_turns: Sequence[Cue], options: ReadOptions, repairs: list[str]
) -> tuple[Interview, Track]:
    """The interview, and the track that holds the participant's voice."""
    if not (recording.names or speaker_turns or options.speakers == 1):
        require_speakers_extra(recording.path)
    if not recording.names and any(turn.start > len(recording.tracks[0].samples) / RATE + 1 for turn in speaker_turns):
        raise DsgError(f"{recording.path} is shorter than the turns in its RTTM file. Check that they belong together.")
    words = _words(recording, options, repairs)
    # The LLM needs the recogniser's memory next.
    release_memory()
    if recording.names:
        spoken = (phrase for phrases in map(phrases_of_one, words, recording.names) for phrase in phrases)
        phrases, participant = sorted(spoken, key=lambda phrase: phrase.start), {recording.names[0]}
    else:
        phrases = (
            phrases_by_rttm(words[0], speaker_turns)
            if speaker_turns
            else _by_voice(recording, words[0], options, repairs)
        )
        participant = dialogue.find_participant(phrases, options, recording.path)
    participant = dialogue.after_swapping(phrases, participant, options)
    tracks = (track for track, name in zip(recording.tracks, recording.names, strict=False) if name in participant)
    return dialogue.to_interview(phrases, participant, options, recording.path), next(tracks, recording.tracks[0])


def _words(recording: _Recording, options: ReadOptions, repairs: list[str]) -> list[list[Word]]:
    transcriber = Transcriber(options.asr, options.language, Store("transcriptions", in_memory=options.redact))
    transcriptions = transcriber(recording.tracks)
    if not transcriptions[0].words:
        raise _silent(recording.path)
    repairs.append(f"transcribed by {transcriber.source.name}, which can mishear words")
    if unheard := sorted(start / RATE for transcription in transcriptions for start, _ in transcription.unheard):
        repairs.append(f"no words could be made out in what sounds like speech at {listed_times(unheard)}")
    return [transcription.words for transcription in transcriptions]


def _by_voice(recording: _Recording, words: Sequence[Word], options: ReadOptions, repairs: list[str]) -> list[Phrase]:
    alone = phrases_of_one(words, speaker_name(1))
    if options.speakers == 1:
        return alone
    voices = Voices(recording.tracks[0].samples, words)
    # A study may pass --participant-only for all, and name the participant of the few recordings with two voices.
    if options.participant_only and not (options.speakers or options.participant_names):
        if not voices.are_surely_several():
            return alone
        speakers = dialogue.speakers_of(voices.phrases(2), options)
        raise dialogue.unclear(
            f"{recording.path} seems to hold two voices, {listed(speakers)}, so the interviewer's words would be "
            "scored. Leave --participant-only out. If one person speaks throughout, add --speakers 1.",
            speakers,
            "speakers",
        )
    phrases = voices.phrases(options.speakers)
    repairs.append("the speakers were told apart by their voices, which can give words to the wrong one")
    return phrases


def _add_voice(interview: Interview, extractor: Extractor, track: Track, recording: _Recording) -> None:
    clock = Frames([], np.array([0, len(track.samples) / RATE]), np.zeros((2, 0), np.float32))
    # Zoom's saved captions carry the time of day, but a track of the participant's alone needs no times.
    if recording.names and not share_a_clock(clock, interview.turns):
        interview.turns = [Turn(turn.text, turn.question) for turn in interview.turns]
        interview.repairs.append("the transcript's times are not on the recording's clock, and are not used")
    check_same_clock(clock, interview.turns, str(recording.path))
    interview.audio = pool([extractor(track, interview.turns)], interview.turns, "audio", interview.repairs)
