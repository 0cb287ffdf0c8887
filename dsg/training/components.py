"""Makes a training's processor, config and accelerator from the data and the options."""

import json
from collections import Counter
from collections.abc import Sequence
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.tracking import get_available_trackers

import modeling_dsg
from datasets_dsg.record import FRAME_MODALITIES, Interview
from datasets_dsg.runtime.devices import PRECISIONS, announce, best_device
from datasets_dsg.runtime.embedding import find_embedder, shared_embedder
from datasets_dsg.runtime.store import digest
from modeling_dsg import Architecture, DsgConfig, DsgError, DsgProcessor
from modeling_dsg.architecture import source_digest
from modeling_dsg.configuration_dsg import MODALITIES, SWITCHES
from modeling_dsg.inputs import Inputs
from modeling_dsg.scales import ITEMS, Scale

from ..baselines import DSG, RIVALS, ZERO_SHOT, rival_location

# The data and the training decide these.
DERIVED_FIELDS = (
    *("format_version", "scale", "scale_definition", "rated_items", "num_members", "network", "network_options"),
    *("text_size", "audio_size", "video_size", "impression_size", "margins", "weights_digest", "probe", "training"),
)


def new_processor(interviews: Sequence[Interview], embedder: str) -> DsgProcessor:
    chosen = shared_embedder(find_embedder(embedder))
    record = {"name": chosen.source.name, "revision": chosen.source.revision, "pooling": chosen.pooling}
    steps = {name: [getattr(interview, name) for interview in interviews] for name in FRAME_MODALITIES}
    summaries = [interview.summaries for interview in interviews if interview.summaries]
    finders = Counter(row.findings.found_by for row in interviews if row.findings and row.findings.item_chances)
    processor = DsgProcessor(
        record,
        {name: next((list(pooled.names) for pooled in steps[name] if len(pooled.values)), []) for name in steps},
        json.loads(summaries[0].summarized_by),
        max(len(summary.impression) for summary in summaries),
        found_by=max(finders, key=finders.__getitem__, default=None),
    )
    processor.use_embedder(chosen)
    return processor


def load_architecture(name: str | None) -> Architecture | None:
    """None for DSG's network."""
    if name in (None, DSG):
        return None
    if name == ZERO_SHOT:
        raise DsgError(f"{name} is the LLM's total, and has nothing to train. Every evaluation reports it.")
    if name not in RIVALS and ":" not in str(name):
        networks = ", ".join([DSG, *filter(rival_location, RIVALS)])
        raise DsgError(f"There is no architecture {name}. Write module:Class, or choose one of: {networks}.")
    architecture = Architecture.named(rival_location(str(name)) or str(name))
    try:
        signature(architecture.network).bind("config", "outputs")
    except TypeError:
        raise DsgError(f"{name} must be built as Class(config, outputs). Give any other argument a default.") from None
    return architecture


def network_options(architecture: Architecture | None) -> list[str]:
    """The keyword arguments of its class that `--config` can set."""
    names = list(signature(architecture.network).parameters)[2:] if architecture else []
    return [name for name in names if name not in DsgConfig.__annotations__]


def code_digest(architecture: Architecture | None) -> str:
    """Of all the code that a model's predictions rest on, so that an edit trains it again."""
    paths = sorted(Path(modeling_dsg.__file__).parent.glob("*.py"))
    return digest([source_digest(path.read_bytes()) for path in paths], architecture and architecture.record)


def check_config(changes: dict[str, Any], architecture: Architecture | None) -> None:
    for name, value in changes.items():
        if name in network_options(architecture):
            continue
        if name not in DsgConfig.__annotations__ or name in DERIVED_FIELDS:
            raise DsgError(f"--config cannot set {name}. See DsgConfig for the sizes and switches.")
        default = getattr(DsgConfig, name)
        if type(value) is not type(default) and (type(value), type(default)) not in ((int, float), (list, tuple)):
            raise DsgError(f"--config {name}={value} is of the wrong kind. Its default is {json.dumps(default)}.")


def new_config(
    scale: Scale, processor: DsgProcessor, inputs: Inputs, changes: dict[str, Any], architecture: Architecture | None
) -> DsgConfig:
    fields: dict[str, Any] = {f"{name}_size": inputs[name].size for name in (*MODALITIES, "impression")} | changes
    if architecture:
        options = {name: fields.pop(name) for name in network_options(architecture) if name in fields}
        # It is built for every input, so that a network need not know DSG's switches to be ablated.
        masked = [name for name in (*MODALITIES, "summaries") if not fields.pop(SWITCHES[name], True)]
        fields = {"masked_inputs": masked} | fields | {"network": architecture.record, "network_options": options}
    rated_items = min(inputs.ratings.values.shape[1], len(ITEMS))
    config = DsgConfig(scale_definition=scale.definition, rated_items=rated_items, **fields)
    config.use_findings = config.use_findings and bool(processor.found_by)
    if "score" not in config.stages:
        raise DsgError("The score stage is required. Add it to stages.")
    if "severity" in (*config.stages, config.score_summary) and config.stages[0] != "screening":
        raise DsgError("The screening stage chooses the severity summary. Put it first in stages.")
    if scale.is_binary:
        # Its two bands are the screening outcomes.
        config.stages = [stage for stage in config.stages if stage != "severity"]
    return config


def new_accelerator(precision: str, trackers: Sequence[Any] = (), folder: Path | None = None) -> Accelerator:
    """`folder` is where the trackers that keep files put them."""
    if missing := {name for name in trackers if isinstance(name, str)} - set(map(str, get_available_trackers())):
        raise DsgError(f"The tracker {missing.pop()} is not installed. Install it, or leave --report-to out.")
    device = best_device()
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    # Without `cpu`, processes that were launched for GPUs and find none would each train alone.
    accelerator = Accelerator(
        cpu=device.type == "cpu",
        mixed_precision=precision,
        log_with=list(trackers) or None,
        project_dir=folder,
        # A user's network may leave weights unused, as for a modality that a batch lacks.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    announce("Training", device, PRECISIONS[precision])
    return accelerator
