"""Reads one interview with the builder that would have read it as part of a dataset."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from modeling_dsg.errors import DsgError

from . import limits
from .builders import CmdcBuilder, DaicWozBuilder, EdaicBuilder, InterviewBuilder, StudyBuilder
from .builders.daic import TRANSCRIPT, DaicBuilder, role_of
from .builders.study import SIMULATED_MARK, interview_files, named_file
from .interview import FRAME_MODALITIES, Interview
from .options import ReadOptions
from .readers.archives import archive_members, is_archive
from .readers.cells import key
from .readers.files import File, walk
from .sources import existing, is_answer


@dataclass(frozen=True)
class SingleInterview:
    interview: Interview
    simulated: bool = False
    caveat: str = ""


def interview_name(path: Path) -> str:
    """What a report is named after. A study's `transcript.*` takes its folder's name."""
    path = Path(os.path.abspath(path))
    if path.is_dir():
        return path.name
    return path.parent.name if path.stem.casefold() == "transcript" else path.stem.removesuffix(".tar")


def read_single(path: str | Path, options: ReadOptions) -> SingleInterview:
    """A transcript file, a study's interview folder, or one participant's folder or archive from a corpus.

    Feature sets in `options` that the interview's corpus does not have are left out.
    """
    path = existing(path)
    builder, files = _locate(path, options)
    simulated = builder is StudyBuilder and (files[0].parent / SIMULATED_MARK).exists()
    return SingleInterview(builder.read(files, _offered(builder, options)), simulated, builder.caveat)


def _offered(builder: type[InterviewBuilder], options: ReadOptions) -> ReadOptions:
    chosen: dict[str, Any] = {}
    for modality in FRAME_MODALITIES:
        wanted, offered = getattr(options, modality), builder.feature_sets.get(modality)
        # A study's own files are matched to a model by their column names instead.
        chosen[modality] = wanted if wanted == "none" or (offered and wanted in offered) else None
    return replace(options, **chosen)


def _locate(path: Path, options: ReadOptions) -> tuple[type[InterviewBuilder], list[Path]]:
    paths = walk(path) if path.is_dir() else [path]
    # The corpora's folders hold recordings too, and their own transcripts come first.
    is_corpus = any(is_answer(file) or role_of(file.name) == TRANSCRIPT for file in paths)
    if path.is_dir() and (not is_corpus or named_file(path, "transcript")) and (files := interview_files(path)):
        return StudyBuilder, files
    if path.is_dir() and (answers := [file for file in paths if is_answer(file)]):
        _check_one(path, len({file.parent for file in answers}))
        return CmdcBuilder, CmdcBuilder.wanted_files(paths, _offered(CmdcBuilder, options))
    if path.is_file() and is_archive(path):
        # Stopping at the transcript spares the rest of a large archive.
        transcript = next(archive_members(path, lambda name: role_of(name) == TRANSCRIPT), None)
        if transcript is None:
            raise DsgError(f"{path} is not one participant's archive from E-DAIC or DAIC-WOZ. Unpack it first.")
        return _daic_builder(transcript), [path]
    if transcripts := [file for file in paths if role_of(file.name) == TRANSCRIPT]:
        _check_one(path, len(transcripts))
        builder = _daic_builder(File.read(transcripts[0], limits.TRANSCRIPT_BYTES))
        if path.is_dir():
            return builder, builder.files_by_participant(paths, _offered(builder, options))[transcripts[0].name[:3]]
    if path.is_dir():
        raise DsgError(f"{path} holds no interview. Add a recording or a file named transcript.*")
    return StudyBuilder, [path]


def _check_one(path: Path, count: int) -> None:
    if count > 1:
        raise DsgError(f"{path} holds {count} interviews. Name each interview's own folder.")


def _daic_builder(transcript: File) -> type[DaicBuilder]:
    return DaicWozBuilder if "speaker" in key(transcript.text().partition("\n")[0]) else EdaicBuilder
