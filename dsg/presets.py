"""The pretrained models that each preset names."""

from dataclasses import dataclass, field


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


def choose_preset(name: str | None, *models: str | None) -> Preset:
    """The named preset, or else the one that a model already in use belongs to, or else the default."""
    # The LLM decides first, since two presets share an embedder.
    implied = (preset for part in ("llm", "embedder") for preset in PRESETS.values() if getattr(preset, part) in models)
    return PRESETS[name] if name else next(implied, PRESETS["default"])
