"""The files of one interview of a user's, under DSG's names or those that Zoom, Teams and the like gave them."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from modeling_dsg.errors import DsgError

from .. import limits
from ..options import ReadOptions
from ..outputs import file_digest
from ..read.files import File
from ..read.formats import UNREAD_FORMATS, refuse_unread_format
from ..read.frames import read_frames
from ..read.pooling import check_same_clock, pool
from ..read.rttm import read_rttm
from ..read.tables import TABLE_SUFFIXES
from ..read.transcripts import SUBTITLE_SUFFIXES, TRANSCRIPT_SUFFIXES, read_transcript
from ..record import FRAME_MODALITIES, SIMULATED_PREFIX, Interview
from ..recordings.files import (
    SPEAKER_STEMS,
    is_recording,
    mixed_recording,
    names_extractor,
    require_audio_extra,
    speaker_tracks,
)
from .documents import is_named_as_something_else, may_hold_words, set_document_aside

# The simulator leaves this file in each interview's folder, with the digest of the transcript that it wrote.
SIMULATED_MARK = "SIMULATED.txt"
_SAYS_TRANSCRIPT = re.compile(r"transcri|transkri|caption|interview", re.IGNORECASE)
_ZOOM_COPY = re.compile(r"\.(cc|transcript)$")


@dataclass(frozen=True)
class InterviewFiles:
    transcript: Path | None = None
    # Recordings of everybody, and files of one speaker each, with that speaker's name.
    recordings: Sequence[Path] = ()
    tracks: dict[Path, str] = field(default_factory=dict)
    rttm: Path | None = None
    features: dict[str, Path] = field(default_factory=dict)
    # Chats, notes and further transcripts, which are only checked for self-harm.
    documents: Sequence[Path] = ()

    @property
    def paths(self) -> list[Path]:
        named = (self.transcript, *self.recordings, *self.tracks, self.rttm, *self.features.values())
        return [path for path in (*named, *self.documents) if path]

    @property
    def playable(self) -> Path | None:
        """The recording whose clock the turns follow."""
        participants = (path for path in self.tracks if path.stem.casefold() == SPEAKER_STEMS[0])
        # Several recordings are a fault only where their sound is needed.
        with suppress(DsgError):
            return mixed_recording(self.recordings) or next(participants, None)
        return None

    @property
    def is_simulated(self) -> bool:
        """A mark that was copied along with a demo's folder says nothing about another transcript."""
        if self.transcript is None or not (mark := self.transcript.with_name(SIMULATED_MARK)).is_file():
            return False
        digests = re.findall(r"[0-9a-f]{64}", mark.read_text("utf-8", "replace"))
        return not digests or file_digest(self.transcript) in digests or mark.parent.name.startswith(SIMULATED_PREFIX)

    def read(self, options: ReadOptions) -> Interview:
        wanted = {modality for modality in FRAME_MODALITIES if getattr(options, modality) != "none"}
        speaker_turns = read_rttm(File.read(self.rttm, limits.TRANSCRIPT_BYTES)) if self.rttm else []
        interview = None
        if self.transcript:
            file = File.read(self.transcript, limits.TRANSCRIPT_BYTES, options.encoding)
            interview = read_transcript(file, options, speaker_turns)
        sounds = [*self.recordings, *self.tracks]
        # A feature file goes before the recording, unless --audio names what to make the features with.
        extracts = sounds and ("audio" in wanted - self.features.keys() or names_extractor(options.audio))
        if interview is None or extracts:
            require_audio_extra(sounds[0])
            from ..recordings.interview import read_recording

            hearing = options if extracts else replace(options, audio="none")
            interview = read_recording(self.recordings, self.tracks, speaker_turns, interview, hearing)
        for modality in sorted((wanted - {"audio"} if extracts else wanted) & self.features.keys()):
            file = File.read(self.features[modality], limits.FEATURE_BYTES)
            frames = read_frames(file, unvoiced=options.unvoiced)
            check_same_clock(frames, interview.turns, file.name)
            setattr(interview, modality, pool([frames], interview.turns, modality, interview.repairs))
        for path in self.documents:
            set_document_aside(path, interview, options)
        return interview


def of_file(path: Path) -> InterviewFiles:
    """One transcript or recording, with an RTTM file of the same name."""
    rttm = path.with_suffix(".rttm")
    beside = rttm if rttm != path and os.path.isfile(rttm) else None
    if not is_recording(path):
        return InterviewFiles(path, rttm=beside)
    if path.stem.casefold() == SPEAKER_STEMS[0]:
        return InterviewFiles(tracks={path: path.stem})
    return InterviewFiles(recordings=[path], rttm=beside)


def among(
    files: Sequence[Path], folder: Path, name: str, is_expected: bool, nearby: Sequence[Path] = ()
) -> InterviewFiles | None:
    """None if they hold no interview. Unless one `is_expected`, a document must be named as a transcript."""
    features = {modality: path for modality in FRAME_MODALITIES if (path := _feature_file(files, modality))}
    # OpenFace leaves its own silent video beside its features.
    sounds = [path for path in files if is_recording(path) and not ("video" in features and path.name == "video.avi")]
    tracks = speaker_tracks(folder, sounds)
    recordings = [path for path in sounds if path not in tracks]
    others = [path for path in files if path not in (*sounds, *features.values())]
    rttms = [path for path in files if path.suffix.lower() == ".rttm"]
    stems = {name.casefold(), *(path.stem.casefold() for path in (*sounds, *rttms))}
    transcript = _transcript([path for path in others if path not in rttms], stems, is_expected, bool(sounds or tracks))
    if transcript is None and not recordings and not tracks:
        if features or rttms:
            raise DsgError(f"{folder} holds features but no words. Add a file named transcript.*, or a recording.")
        return None
    # Whisper and Zoom write one transcript in several formats.
    copied = transcript and transcript.with_name(_ZOOM_COPY.sub("", transcript.stem))
    documents = [path for path in (*others, *nearby) if path.with_name(_ZOOM_COPY.sub("", path.stem)) != copied]
    return InterviewFiles(transcript, recordings, tracks, _only(rttms), features, [*filter(may_hold_words, documents)])


def _only(paths: Sequence[Path]) -> Path | None:
    if len(paths) > 1:
        raise DsgError(f"{paths[0].parent} holds both {paths[0].name} and {paths[1].name}. Keep one of them.")
    return paths[0] if paths else None


def _feature_file(files: Sequence[Path], modality: str) -> Path | None:
    named = [path for path in files if path.stem.casefold() == modality]
    if found := _only([path for path in named if path.suffix.lower() in (".csv", ".tsv")]):
        return found
    for path in named:
        if path.suffix.lower() in (".arff", ".htk", ".npy", ".mat"):
            refuse_unread_format(str(path), path.suffix.lower())
    return None


def _transcript(files: Sequence[Path], stems: set[str], is_expected: bool, has_sound: bool) -> Path | None:
    """`transcript.*`; else Zoom's; else one that its name or kind shows; else, where one is needed, any."""
    if named := [path for path in files if path.stem.casefold() == "transcript"]:
        return _one_of(named)

    def is_likely(path: Path) -> bool:
        # OpenFace names its table after the video.
        if has_sound and path.suffix.lower() in TABLE_SUFFIXES:
            return "transcri" in path.stem.casefold()
        is_named = bool(_SAYS_TRANSCRIPT.search(path.stem)) or path.stem.casefold() in stems
        return is_named or path.suffix.lower() in SUBTITLE_SUFFIXES

    files = [path for path in files if not is_named_as_something_else(path)]
    readable = [path for path in files if path.suffix.lower() in TRANSCRIPT_SUFFIXES]
    # Reading one of these gives the message that names its format.
    unread = [path for path in files if path.suffix.lower() in UNREAD_FORMATS and not has_sound]
    choices = [
        [path for path in readable if path.name.casefold().endswith(".transcript.vtt")],
        list(filter(is_likely, readable)),
        list(filter(is_likely, unread)),
    ]
    if is_expected and not has_sound:
        choices += [[path for path in readable if path.suffix.lower() not in TABLE_SUFFIXES], readable, unread]
    return _one_of(next(filter(None, choices), []))


def _one_of(paths: Sequence[Path]) -> Path | None:
    """Whisper writes one transcript in five formats. Of two files, either may be the one that somebody corrected."""
    suffixes = {path.suffix.lower() for path in paths}
    if len({path.stem for path in paths}) == 1 and {".json", ".vtt", ".srt"} <= suffixes <= set(TRANSCRIPT_SUFFIXES) - {
        ".docx"
    }:
        return next(path for path in paths if path.suffix.lower() == ".json")
    if len(paths) > 1 and paths[0].stem.casefold() != "transcript":
        raise DsgError(
            f"{paths[0].parent} holds both {paths[0].name} and {paths[1].name}. Name the one to read transcript.*, "
            "or join them if they are parts of one interview."
        )
    return _only(paths)
