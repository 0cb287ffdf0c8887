"""Reads one interview the way that it would be read as part of a dataset."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from modeling_dsg.scales import get_scale

from .builders.study import interview_files
from .interview import Interview, Turn, checked_turns
from .options import ReadOptions
from .readers.files import File
from .readers.speakers import to_turns
from .readers.times import Cue
from .readers.transcripts import read_transcript
from .recordings.files import is_recording
from .single import interview_name, read_single

InterviewSource = str | Path | Sequence[str | Turn | tuple[str, str] | Mapping[str, object]]

__all__ = ["InterviewSource", "find_recording", "interview_name", "read_interview"]


def read_interview(source: InterviewSource, options: ReadOptions | None = None, name: str = "") -> Interview:
    options = options or ReadOptions()
    if isinstance(source, Path) or (isinstance(source, str) and "\n" not in source and _is_path(source)):
        single = read_single(source, options)
        interview = replace(single.interview, simulated=single.simulated, caveat=single.caveat)
        name = name or interview_name(Path(source))
    elif isinstance(source, str):
        interview = Interview(read_transcript(File("The transcript", source.encode()), options, []))
    elif all(isinstance(turn, str | Turn) for turn in source):
        turns = [turn if isinstance(turn, Turn) else Turn(str(turn)) for turn in source]
        interview = Interview(checked_turns(turns, "The transcript"))
    else:
        pairs = [(turn["speaker"], turn["text"]) if isinstance(turn, Mapping) else turn for turn in source]
        cues = [Cue(text, speaker) for speaker, text in pairs]
        interview = Interview(checked_turns(to_turns(cues, options, "The transcript"), "The transcript"))
    name = name or "interview"
    return replace(interview, id=name, person=name, scale=get_scale(options.scale or "phq9").name)


def _is_path(text: str) -> bool:
    return len(text) < 255 and (Path(text).exists() or bool(re.fullmatch(r"[!-~]+|.*\.\w{2,5}", text)))


def find_recording(source: str | Path, interview_id: str = "", options: ReadOptions | None = None) -> Path | None:
    path = Path(source) / interview_id
    return next(filter(is_recording, interview_files(path) if path.is_dir() else [path]), None)
