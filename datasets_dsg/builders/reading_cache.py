"""Keeps each interview once it is read and pooled, so that an interrupted or repeated build resumes."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.numpy

from modeling_dsg.pretrained import file_stamp
from modeling_dsg.store import Store, digest

from ..interview import FRAME_MODALITIES, Interview


class ReadingCache:
    def __init__(self, settings: str) -> None:
        self.settings = settings
        self.store = Store("interviews")

    def get(self, files: list[Path], read: Callable[[], Interview]) -> dict[str, Any]:
        """The interview's columns. A changed file or option replaces the old entry."""
        stamps = [file_stamp(path) for path in files]
        key, version = digest(stamps[0][0]), digest(self.settings, stamps).encode()
        found, _, entry = (self.store.get(key) or b"").partition(b"\n")
        if found == version:
            lists, _, arrays = entry.partition(b"\n")
            return json.loads(lists) | safetensors.numpy.load(arrays)
        columns = read().columns()
        lists = json.dumps({name: value for name, value in columns.items() if name not in FRAME_MODALITIES}).encode()
        arrays = safetensors.numpy.save({name: columns[name].copy(order="C") for name in FRAME_MODALITIES})
        self.store.put({key: b"\n".join([version, lists, arrays])})
        return columns
