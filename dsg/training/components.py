"""Makes a training's processor, config and accelerator from the data and the options."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from accelerate import Accelerator

from datasets_dsg.record import FRAME_MODALITIES, Interview
from datasets_dsg.runtime.devices import PRECISIONS, announce, best_device
from datasets_dsg.runtime.embedding import shared_embedder
from datasets_dsg.runtime.pretrained import find_pretrained
from modeling_dsg import DsgConfig, DsgError, DsgProcessor
from modeling_dsg.scales import ITEMS, Scale

from ..checkpoint.examples import Examples

# The data and the training decide these.
DERIVED_FIELDS = (
    *("format_version", "scale", "scale_definition", "rated_items", "num_members"),
    *("text_size", "audio_size", "video_size", "impression_size", "margins", "weights_digest", "training"),
)


def new_processor(interviews: Sequence[Interview], embedder: str) -> DsgProcessor:
    chosen = shared_embedder(find_pretrained(embedder))
    record = {"name": chosen.source.name, "revision": chosen.source.revision, "pooling": chosen.pooling}
    steps = {name: [getattr(interview, name) for interview in interviews] for name in FRAME_MODALITIES}
    summaries = [interview.summaries for interview in interviews if interview.summaries]
    finders = Counter(own.findings.found_by for own in interviews if own.findings and own.findings.item_chances)
    processor = DsgProcessor(
        record,
        {name: next((list(own.names) for own in steps[name] if len(own.values)), []) for name in steps},
        json.loads(summaries[0].summarized_by),
        max(len(own.impression) for own in summaries),
        found_by=max(finders, key=finders.__getitem__, default=None),
    )
    processor.use_embedder(chosen)
    return processor


def check_architecture(architecture: dict[str, Any]) -> None:
    for name, value in architecture.items():
        if name not in DsgConfig.__annotations__ or name in DERIVED_FIELDS:
            raise DsgError(f"--config cannot set {name}. See DsgConfig for the sizes and switches.")
        default = getattr(DsgConfig, name)
        if type(value) is not type(default) and (type(value), type(default)) not in ((int, float), (list, tuple)):
            raise DsgError(f"--config {name}={value} is of the wrong kind. Its default is {json.dumps(default)}.")


def new_config(scale: Scale, processor: DsgProcessor, examples: Examples, architecture: dict[str, Any]) -> DsgConfig:
    sizes = {f"{name}_size": len(names) for name, names in processor.feature_names.items()}
    sizes |= {"text_size": examples.inputs["summaries"].shape[2], "impression_size": processor.impression_size}
    sizes["rated_items"] = min(examples.inputs["ratings"].shape[1], len(ITEMS))
    config = DsgConfig(scale_definition=scale.definition, **sizes | architecture)
    config.use_findings = config.use_findings and bool(processor.found_by)
    if scale.is_binary:
        # Its two bands are the screening outcomes.
        config.stages = [stage for stage in config.stages if stage != "severity"]
    return config


def new_accelerator(precision: str, **options: Any) -> Accelerator:
    device = best_device()
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    # Without `cpu`, processes that were launched for GPUs and find none would each train alone.
    accelerator = Accelerator(cpu=device.type == "cpu", mixed_precision=precision, **options)
    announce("Training", device, PRECISIONS[precision])
    return accelerator
