"""Which files are recordings. This needs none of the audio libraries."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from modeling_dsg.errors import DsgError

from ..readers.files import children

RECORDING_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".mp4", ".mov", ".mkv", ".webm", ".avi")
SPEAKER_STEMS = ("participant", "interviewer")
# Starts the name of every voice feature, so that no other extractor's features can pass for these.
EXTRACTOR = "dsg-voice-1"


def is_recording(path: Path) -> bool:
    return path.suffix.lower() in RECORDING_SUFFIXES


def is_own_voice(feature_names: Sequence[str]) -> bool:
    return any(name.startswith(f"{EXTRACTOR}/") for name in feature_names)


def recordings_in(folder: Path) -> list[Path]:
    """One recording of any name, or else the participant's file and then the interviewer's."""
    found = [path for path in children(folder) if path.is_file() and is_recording(path)]
    by_speaker = [path for stem in SPEAKER_STEMS for path in found if path.stem.casefold() == stem]
    if [path.stem.casefold() for path in by_speaker] in (list(SPEAKER_STEMS), list(SPEAKER_STEMS[:1])):
        return by_speaker
    if len(found) > 1 or by_speaker:
        raise DsgError(
            f"{folder} holds {', '.join(path.name for path in found)}. Keep one recording, or name a file per "
            "speaker participant.* and interviewer.*"
        )
    return found


def require_audio_extra(path: Path) -> None:
    if not all(map(find_spec, ("av", "librosa", "silero_vad"))):
        raise DsgError(
            f'{path} is a recording, which needs the audio extra. In DSG\'s folder, run: pip install ".[audio]"'
        )
