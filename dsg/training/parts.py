"""Makes a training run's processor, config and accelerator from the data and the options."""

import json
import os
from collections.abc import Sequence
from typing import Any

import torch
from accelerate import Accelerator

from datasets_dsg.folder import Manifest
from datasets_dsg.interview import FRAME_MODALITIES
from modeling_dsg import DsgConfig, DsgError, DsgProcessor
from modeling_dsg.pretrained import find_pretrained

from ..checkpoint.corpus import Row

# The data and the recipe decide these.
DERIVED_FIELDS = (
    "format_version",
    "scale",
    "text_size",
    "audio_size",
    "video_size",
    "impression_size",
    "num_members",
    "margins",
    "training",
)


def new_processor(rows: Sequence[Row], embedder: str) -> DsgProcessor:
    source = find_pretrained(embedder)
    names: dict[str, list[str]] = {
        name: next((row[f"{name}_names"] for row in rows if len(row[name])), []) for name in FRAME_MODALITIES
    }
    processor = DsgProcessor(
        {"name": source.name, "revision": source.revision},
        names,
        json.loads(rows[0]["summarized_by"]),
        max(len(row["impression"]) for row in rows),
    )
    processor.load_embedder(embedder)
    return processor


def new_config(manifest: Manifest, processor: DsgProcessor, architecture: dict[str, Any]) -> DsgConfig:
    for name, value in architecture.items():
        if name not in DsgConfig.__annotations__ or name in DERIVED_FIELDS:
            raise DsgError(f"--config cannot set {name}. See DsgConfig for the sizes and switches.")
        default = getattr(DsgConfig, name)
        if type(value) is not type(default) and (type(value), type(default)) not in ((int, float), (list, tuple)):
            raise DsgError(f"--config {name}={value} is of the wrong kind. Its default is {json.dumps(default)}.")
    sizes = {f"{name}_size": len(names) for name, names in processor.feature_names.items()}
    sizes |= {"text_size": processor.load_embedder().size, "impression_size": processor.impression_size}
    return DsgConfig(scale=manifest.scale, **sizes, **architecture)


def new_accelerator(mixed_precision: str | None = None, **options: Any) -> Accelerator:
    on_gpu = torch.cuda.is_available() and os.environ.get("ACCELERATE_USE_CPU", "").lower() != "true"
    if mixed_precision is None and on_gpu:
        mixed_precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    # Without `cpu`, processes that were launched for GPUs and find none would each train alone.
    return Accelerator(cpu=not on_gpu, mixed_precision=mixed_precision, **options)
