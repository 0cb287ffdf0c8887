"""Which files are recordings, and whose. This needs none of the audio libraries."""

import mimetypes
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from modeling_dsg.errors import DsgError

from ..read.files import children, tidy
from ..read.formats import UNREAD_FORMATS
from ..read.transcripts import TRANSCRIPT_SUFFIXES

SOUND_SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".oga", ".opus", ".wma", ".aif", ".aiff", ".aifc", ".amr"),
    *(".caf", ".au", ".mp2", ".ac3", ".mka", ".weba", ".w64", ".sph", ".dss", ".m4b"),
)
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v", ".wmv", ".mpg", ".mpeg", ".3gp", ".mts", ".flv")
SPEAKER_STEMS = ("participant", "interviewer")
ZOOM_TRACKS = "audio record"
# Zoom's names for one session's sound and its views, whose group tells the session.
_ZOOM_SESSION = re.compile(r"(?:audio_only|zoom|audio|video)_?(\d*)|(gmt\d{8}-\d{6}).*", re.IGNORECASE)
# A track's name ends in the speaker's number and the session's ten digits. Before 2021 the name came last.
_ZOOM_TRACK = re.compile(r"audio_only_(?:\d+_)+(.+)|audio(.+?)(?:\d{11}|(?<!\d)\d{1,10})", re.IGNORECASE)
# Starts the name of every voice feature, so that no other extractor's features can pass for these.
EXTRACTOR = "dsg-voice-1"


def _has_audio_extra() -> bool:
    return all(map(find_spec, ("av", "librosa", "silero_vad")))


def require_audio_extra(path: Path) -> None:
    if not _has_audio_extra():
        raise DsgError(
            f'{path} is a recording, which needs the audio extra. In DSG\'s folder, run: pip install ".[audio]"'
        )


def require_speakers_extra(path: Path) -> None:
    if not find_spec("resemblyzer"):
        raise DsgError(
            f"{path}: telling the voices in one channel apart needs the speakers extra. In DSG's folder, run: "
            'pip install ".[speakers]". If that asks for a compiler, run: pip install --no-deps resemblyzer==0.1.4'
        )


def is_recording(path: Path) -> bool:
    """By its suffix or, where that says nothing, by whether the decoder finds sound in it."""
    suffix = path.suffix.lower()
    if suffix in (*SOUND_SUFFIXES, *VIDEO_SUFFIXES):
        return True
    kind = mimetypes.guess_type(path.name)[0] or "audio"
    is_other = suffix in (*TRANSCRIPT_SUFFIXES, *UNREAD_FORMATS, ".conf", ".m3u", ".hog")
    if is_other or not kind.startswith(("audio", "video")) or not path.is_file() or not _has_audio_extra():
        return False
    from .sound import seconds_of

    return seconds_of(path) is not None


def names_encoder(audio: str) -> bool:
    """Whether the value of --audio is a speech encoder, and not a feature set: a Hub name, a revision or a folder."""
    return "/" in audio or "@" in audio or Path(audio).expanduser().joinpath("config.json").is_file()


def names_extractor(audio: str | None) -> bool:
    return audio == EXTRACTOR or (audio is not None and names_encoder(audio))


def extractor_of(feature_names: Sequence[str]) -> str | None:
    """What DSG made these features with, as --audio takes it. None for features that came in a file."""
    extractor = feature_names[0].rpartition("/")[0] if len(feature_names) else ""
    return extractor if extractor == EXTRACTOR or "@" in extractor else None


def speaker_tracks(folder: Path, recordings: Sequence[Path]) -> dict[Path, str]:
    """Each file that holds one speaker, with their name: participant.*, interviewer.*, and Zoom's tracks."""
    tracks = {path: path.stem for path in recordings if path.stem.casefold() in SPEAKER_STEMS}
    sessions = [found[1] for path in recordings if (found := _ZOOM_SESSION.fullmatch(path.stem)) and found[1]]
    inner = [child for child in children(folder) if child.name.casefold() == ZOOM_TRACKS and child.is_dir()]
    for path in (path for child in inner for path in children(child) if is_recording(path)):
        ending = next((session for session in sessions if path.stem.endswith(session) and len(session) > 3), None)
        found = _ZOOM_TRACK.fullmatch(path.stem)
        name = path.stem[len("audio") : -len(ending) - 1] if ending else (found[1] or found[2]) if found else path.stem
        tracks[path] = tidy(name or path.stem)
    return tracks


def mixed_recording(recordings: Sequence[Path]) -> Path | None:
    """The one session's sound, or else its video."""

    def session(path: Path) -> str:
        found = _ZOOM_SESSION.fullmatch(path.stem)
        return (found[2] or found[1].lstrip("0") if found else path.stem).casefold()

    if len(set(map(session, recordings))) > 1:
        raise DsgError(
            f"{recordings[0].parent} holds {', '.join(path.name for path in recordings)}. Keep one recording, or name "
            "a file per speaker participant.* and interviewer.*. If the interview was recorded in parts, join them."
        )
    return min(recordings, key=lambda path: (path.suffix.lower() in VIDEO_SUFFIXES, len(path.name)), default=None)
