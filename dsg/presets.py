"""The pretrained models that each preset names, and which preset suits a machine."""

import logging
from dataclasses import dataclass, field, replace
from functools import cache

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Preset:
    llm: str
    # The budget of the longest summary.
    max_tokens: int
    embedder: str
    # Fields of `ReadOptions` that differ from their defaults.
    reading: dict[str, str] = field(default_factory=dict)


PRESETS = {
    "default": Preset("Qwen/Qwen3-4B-Instruct-2507", 512, "Qwen/Qwen3-Embedding-0.6B"),
    "medium": Preset("HuggingFaceTB/SmolLM3-3B", 256, "sentence-transformers/all-mpnet-base-v2"),
    "small": Preset("HuggingFaceTB/SmolLM2-360M-Instruct", 128, "sentence-transformers/all-mpnet-base-v2"),
    "tiny": Preset(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        64,
        "sentence-transformers/all-MiniLM-L6-v2",
        {"asr": "openai/whisper-tiny"},
    ),
}
# By the kind of device, best first: the gigabytes that a preset needs there, with room for other programs.
GIGABYTES_NEEDED = {"cuda": {"default": 12, "medium": 10}, "mps": {"default": 24, "medium": 16}, "cpu": {"medium": 12}}


def choose_preset(name: str | None, *models: str | None) -> Preset:
    """The named preset, or else the one that a model already in use belongs to, or else one that suits the machine."""
    if name:
        return PRESETS[name]
    # The LLM decides first, since two presets share an embedder.
    for part in ("llm", "embedder"):
        for preset in PRESETS.values():
            if getattr(preset, part) in models:
                return preset
    _announce(name := suitable_preset())
    # An LLM that the user names must be asked the same on every machine.
    return replace(PRESETS[name], max_tokens=PRESETS["default"].max_tokens) if any(models) else PRESETS[name]


def suitable_preset() -> str:
    """By the whole memory and not by what is free, so that the same command chooses the same tomorrow."""
    # Importing PyTorch at the top would slow `dsg --help`.
    from datasets_dsg.runtime import devices, int8

    device = devices.best_device()
    if device.type == "cpu" and not int8.is_quickest():
        return "small"
    gigabytes = devices.total_memory(device) / 1e9
    return next((name for name, needed in GIGABYTES_NEEDED[device.type].items() if gigabytes >= needed), "small")


@cache
def _announce(name: str) -> None:
    logger.info("The preset %s suits this machine, and supplies any model that you did not name (--preset).", name)
