"""A model folder: the network, its processor and its baselines."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError

from modeling_dsg import DsgConfig, DsgError, DsgModel, DsgProcessor
from modeling_dsg.pretrained import best_device, find_pretrained
from modeling_dsg.ragged import Inputs

from .baselines import Baselines
from .examples import batches

FOLDS = "folds"


def fold_folder(model: Path, fold: int) -> Path:
    return model / FOLDS / str(fold)


def training_record(folder: Path) -> dict[str, Any] | None:
    """What a finished model folder says of its training; None if the folder is not one."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError):
        return None
    return config.get("training") if config.get("model_type") == DsgConfig.model_type else None


def locate(model: str | Path) -> Path:
    """A folder, or a Hub name whose files are downloaded. No code from it is run."""
    folder = Path(model).expanduser()
    if not folder.exists() and str(model).count("/") == 1 and not folder.parent.exists():
        folder = find_pretrained(str(model)).folder
    if training_record(folder) is None:
        raise DsgError(f"{model} is not a trained DSG model. Make one with: dsg train DATA --out MODEL")
    return folder


@dataclass(frozen=True)
class Checkpoint:
    model: DsgModel
    processor: DsgProcessor
    baselines: Baselines

    @classmethod
    def load(cls, model: str | Path, embedder: str | None = None) -> "Checkpoint":
        folder = locate(model)
        try:
            network, loading = DsgModel.from_pretrained(folder, output_loading_info=True)
            checkpoint = cls(network.to(best_device()), DsgProcessor.from_pretrained(folder), Baselines.load(folder))
        except (OSError, SafetensorError) as error:
            raise DsgError(f"{model} is incomplete or damaged ({error}). Copy or train it again.") from None
        if loading["missing_keys"]:
            raise DsgError(f"{model}: the weights do not match config.json. Copy or train it again.")
        checkpoint.processor.load_embedder(embedder)
        return checkpoint

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.processor.save_pretrained(folder)
        self.baselines.save(folder)

    @property
    def training(self) -> dict[str, Any]:
        return self.model.config.training or {}


@torch.inference_mode()
def predict(model: DsgModel, inputs: Inputs) -> dict[str, NDArray[np.float64]]:
    """`prediction`, `low` and `high`, with the probabilities `screening` and `severity` if those stages exist."""
    outputs = [model.estimate(batch) for batch in batches(inputs)]
    joined = {name: torch.cat([output[name] for output in outputs]).double().cpu() for name in outputs[0]}
    results = {"prediction": joined["score"], "low": joined["low"], "high": joined["high"]}
    if "screening_logits" in joined:
        results["screening"] = joined["screening_logits"].softmax(1)[:, 1]
    if "severity_logits" in joined:
        results["severity"] = joined["severity_logits"].softmax(1)
    return {name: values.numpy() for name, values in results.items()}
