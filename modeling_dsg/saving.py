"""Saving and loading that keep a model folder whole, and its claims true of its weights."""

import hashlib
import os
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.utils import cached_file

from .configuration_dsg import DsgConfig
from .errors import DsgError
from .processing_dsg import PROCESSOR_FILE

BASELINES_FILE = "baselines.safetensors"
_HUB_OPTIONS = ("cache_dir", "revision", "token", "local_files_only", "subfolder")


class DsgPreTrainedModel(PreTrainedModel):
    def __init__(self, config: DsgConfig) -> None:
        super().__init__(config)
        # The folder's other files by name. `Trainer` and the pipeline know only the model, so it carries them along.
        self.side_files: dict[str, bytes] = {}

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], *arguments: Any, **options: Any) -> Any:
        loaded = super().from_pretrained(name, *arguments, **options)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        hub = {key: options[key] for key in _HUB_OPTIONS if key in options}
        for file in (PROCESSOR_FILE, BASELINES_FILE):
            if path := cached_file(name, file, _raise_exceptions_for_missing_entries=False, **hub):
                model.side_files[file] = Path(path).read_bytes()
        if model.dtype == torch.float32 and model.has_changed():
            raise DsgError(f"{name}: these are not the weights that config.json describes. Copy or train it again.")
        model.config.weights_digest = model.digest_weights()
        return loaded

    def save_pretrained(self, folder: str | os.PathLike[str], is_main_process: bool = True, **options: Any) -> None:
        if self.has_changed():
            self.forget_measurements()
        self.config.weights_digest = self.digest_weights()
        if is_main_process:
            Path(folder).mkdir(parents=True, exist_ok=True)
            for file, contents in self.side_files.items():
                Path(folder, file).write_bytes(contents)
        super().save_pretrained(folder, is_main_process, **options)

    def digest_weights(self) -> str:
        running = hashlib.sha256()
        for _, values in sorted(self.state_dict().items()):
            running.update(values.cpu().float().contiguous().numpy())
        return running.hexdigest()[:32]

    def has_changed(self) -> bool:
        """Whether the weights differ from those that were last loaded or saved."""
        return self.config.weights_digest not in (None, self.digest_weights())

    def forget_measurements(self) -> None:
        """The interval and the errors were measured on other weights. `dsg train --from` measures them again."""
        self.config.margins = None
        if self.config.training:
            unknown = {"digest": "", "held_out": None, "error_of_change": None, "change_people": 0}
            self.config.training = self.config.training | unknown
