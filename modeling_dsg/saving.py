"""Saving, loading and pushing that keep a model folder whole, and its claims true of its weights and its code."""

import hashlib
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from huggingface_hub import HfApi
from transformers import PreTrainedModel
from transformers.utils import cached_file

from .architecture import CODE_FOLDER, Architecture, source_digest
from .configuration_dsg import DsgConfig
from .errors import DsgError
from .processing_dsg import PROCESSOR_FILE

BASELINES_FILE, CARD_FILE = "baselines.safetensors", "README.md"
# In standard deviations of the score, or in logits. Devices differ by far less.
PROBE_TOLERANCE = 0.005
_HUB_OPTIONS = ("cache_dir", "revision", "token", "local_files_only", "subfolder")
_SHORT_CARD = """---
library_name: transformers
tags: [dsg, depression, custom_code]
---

# A DSG model

This model estimates {title} from an interview. The estimate is for research, and is not a diagnosis. It must not be
used for triage or treatment, or to judge the risk of self-harm.

No results were saved with these weights. Load them with `AutoModel.from_pretrained(NAME, trust_remote_code=True)`.

The method is that of Teng et al., *Dynamic Summary Generation for Interpretable Multimodal Depression Detection*
(arXiv:2604.11334).
"""


class DsgPreTrainedModel(PreTrainedModel):
    config: DsgConfig

    def __init__(self, config: DsgConfig, architecture: Architecture | None = None) -> None:
        super().__init__(config)
        if architecture:
            config.network = architecture.record
        elif config.network:
            raise DsgError(f"This config's network is {config.network['entry']}. Pass its Architecture to DsgModel.")
        self.architecture = architecture
        # The folder's other files by name. `Trainer` and the pipeline know only the model, so it carries them along.
        self.side_files: dict[str, bytes] = {}
        self.card: bytes | None = None
        # False once training has moved the weights away from those that the intervals were sized for.
        self.intervals_hold = True

    def probe(self) -> list[float]:
        """The outputs for a fixed, made-up batch. Code that computes anything else is not this model's code."""
        raise NotImplementedError

    def train(self, mode: bool = True) -> Self:
        if self.training and not mode and self.config.margins:
            self.intervals_hold = not self.has_changed()
        return super().train(mode)

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], *arguments: Any, **options: Any) -> Any:
        """A checkpoint with another network than DSG's needs `architecture="module:Class"` or `trust_remote_code`."""
        hub = {key: options[key] for key in _HUB_OPTIONS if key in options}
        network = DsgConfig.from_pretrained(name, **hub).network
        architecture = _architecture(name, network, options.pop("architecture", None), options, hub)
        loaded = super().from_pretrained(name, architecture, *arguments, **options)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        for file in (PROCESSOR_FILE, BASELINES_FILE, CARD_FILE):
            if path := cached_file(name, file, _raise_exceptions_for_missing_entries=False, **hub):
                model.side_files[file] = Path(path).read_bytes()
        model.card = model.side_files.pop(CARD_FILE, None) if model.config.weights_digest else None
        digest = model.digest_weights()
        if model.dtype == torch.float32:
            if model.config.weights_digest not in (None, digest):
                raise DsgError(f"{name}: these are not the weights that config.json describes. Copy or train it again.")
            if (stored := model.config.probe) and not _agree(stored, model.probe()):
                raise other_code_error(name)
        model.config.weights_digest, model.intervals_hold = digest, True
        return loaded

    def save_pretrained(self, folder: str | os.PathLike[str], is_main_process: bool = True, **options: Any) -> None:
        if options.pop("push_to_hub", False):
            hub = {key: options.pop(key) for key in ("private", "token", "commit_message") if key in options}
            self.push_to_hub(options.pop("repo_id", Path(folder).name), **hub)
        if self.has_changed():
            self.config.forget_measurements()
            self.card = None
        self.config.weights_digest = self.digest_weights()
        self.config.probe = self.probe() if self.dtype == torch.float32 else None
        sources = self.architecture.sources if self.architecture else {}
        files = self.side_files | {f"{CODE_FOLDER}/{name}": code for name, code in sources.items()}
        for name, contents in files.items() if is_main_process else ():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(contents)
        super().save_pretrained(folder, is_main_process, **options)

    def push_to_hub(self, repo_id: str, *, private: bool | None = True, token: str | None = None, **commit: Any) -> str:
        """Upload the model with its processor and its card. The repository is private unless `private=False`."""
        api = HfApi(token=token)
        repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
        # `private` is ignored for a repository that already exists.
        if private is not False and not api.repo_info(repo_id).private:
            raise DsgError(f"{repo_id} is public. Make it private, choose another, or pass private=False to publish.")
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder)
            Path(folder, CARD_FILE).write_bytes(self.card or _SHORT_CARD.format(title=self.config.scale).encode())
            return str(api.upload_folder(repo_id=repo_id, folder_path=folder, **commit))

    def digest_weights(self) -> str:
        return digest_of_weights(self.state_dict())

    def has_changed(self) -> bool:
        """Whether the weights differ from those that were last loaded or saved."""
        return self.config.weights_digest is not None and self.config.weights_digest != self.digest_weights()


def digest_of_weights(weights: Mapping[str, torch.Tensor]) -> str:
    running = hashlib.sha256()
    for _, values in sorted(weights.items()):
        running.update(values.cpu().float().contiguous().numpy().data)
    return running.hexdigest()[:32]


def other_code_error(name: object) -> DsgError:
    return DsgError(
        f"{name} was trained with other code than this copy of modeling_dsg, which would give wrong scores. "
        "Use the copy of DSG that trained it, or train it again with this one."
    )


def _agree(stored: list[float], computed: list[float]) -> bool:
    pairs = zip(stored, computed, strict=False)
    return len(stored) == len(computed) and all(abs(then - now) <= PROBE_TOLERANCE for then, now in pairs)


def _architecture(
    name: Any, network: dict[str, Any] | None, named: str | None, options: dict[str, Any], hub: dict[str, Any]
) -> Architecture | None:
    """The code of a checkpoint's network: that which the caller names, or else its stored copy if that is trusted."""
    if network is None:
        if named:
            raise DsgError(f"{name} holds DSG's network, and not the architecture that you named. Leave that out.")
        return None
    entry, trusting = network["entry"], "--trust-remote-code (trust_remote_code=True in Python)"
    if named and (architecture := Architecture.named(named)).record == network:
        return architecture
    if not options.get("trust_remote_code"):
        problem = "was trained with other code, or an earlier version of it" if named else "needs its code"
        raise DsgError(
            f"{name} {problem}: {entry}. Name that code with --architecture, or read the copy in the model's "
            f"{CODE_FOLDER} folder and pass {trusting} to run it."
        )
    for file, digest in network["files"].items():
        path = cached_file(name, f"{CODE_FOLDER}/{file}", _raise_exceptions_for_missing_entries=False, **hub)
        if not path or source_digest(Path(path).read_bytes()) != digest:
            raise DsgError(f"{name}: {CODE_FOLDER}/{file} is missing or was edited. Copy or train the model again.")
        root = Path(path).parents[file.count("/")]
    return Architecture.from_folder(root.absolute(), entry)
