"""Keeps each interview once it is read and pooled, so that an interrupted or repeated build resumes."""

import json
from collections.abc import Sequence
from dataclasses import asdict, astuple
from pathlib import Path

import safetensors.numpy

from ..attribution import Attribution, Speaker
from ..record import FRAME_MODALITIES, Interview, Steps, Turn
from ..runtime.pretrained import file_stamp
from ..runtime.store import Store, digest


class CacheEntry:
    """A changed file or option replaces the old entry."""

    def __init__(self, files: Sequence[Path], settings: str) -> None:
        self.key, self._version = self.key_of(files), digest(settings, list(map(file_stamp, files))).encode()
        self._store = Store("interviews")

    @staticmethod
    def key_of(files: Sequence[Path]) -> str:
        return digest(str(files[0].resolve()))

    def get(self) -> Interview | None:
        version, _, entry = (self._store.get(self.key) or b"").partition(b"\n")
        if version != self._version:
            return None
        lists, _, arrays = entry.partition(b"\n")
        stored, values = json.loads(lists), safetensors.numpy.load(arrays)
        audio, video = (Steps(stored[modality], values[modality]) for modality in FRAME_MODALITIES)
        interview = Interview([Turn(*turn) for turn in stored["turns"]], audio, video, stored["repairs"])
        if said := stored["attribution"]:
            interview.attribution = Attribution(tuple(Speaker(**own) for own in said["speakers"]), said["set_aside"])
        return interview

    def put(self, interview: Interview) -> None:
        steps: dict[str, Steps] = {modality: getattr(interview, modality) for modality in FRAME_MODALITIES}
        lists = {
            "turns": list(map(astuple, interview.turns)),
            "repairs": interview.repairs,
            "attribution": interview.attribution and asdict(interview.attribution),
        } | {modality: list(own.names) for modality, own in steps.items()}
        arrays = safetensors.numpy.save({modality: own.values.copy(order="C") for modality, own in steps.items()})
        self._store.put({self.key: b"\n".join([self._version, json.dumps(lists).encode(), arrays])})
