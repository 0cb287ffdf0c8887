"""The pretrained models that each preset names."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    llm: str
    # The budget of the longest summary.
    max_tokens: int
    embedder: str


PRESETS = {
    "default": Preset("Qwen/Qwen3-4B-Instruct-2507", 512, "Qwen/Qwen3-Embedding-0.6B"),
    "small": Preset("HuggingFaceTB/SmolLM2-360M-Instruct", 128, "sentence-transformers/all-mpnet-base-v2"),
    "tiny": Preset("HuggingFaceTB/SmolLM2-135M-Instruct", 64, "sentence-transformers/all-MiniLM-L6-v2"),
}
