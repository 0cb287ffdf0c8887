"""`dsg summarize`: adds the summaries to a dataset folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from datasets_dsg.folder import read_dataset, read_manifest, write_dataset
from datasets_dsg.llm.options import REMOTE_PREFIXES
from datasets_dsg.summaries import LLMOptions, Summarizer, add_summaries
from modeling_dsg import DsgError, DsgProcessor
from modeling_dsg.pretrained import FOLDER_REVISION
from modeling_dsg.processing_dsg import summary_differences
from modeling_dsg.store import digest

from .presets import PRESETS, choose_preset


def chosen_summarizer(preset: str | None = None, **given: Any) -> Summarizer:
    """From a preset and any fields of `LLMOptions`. A preset's model keeps its budget when named by --llm."""
    options = LLMOptions(given.pop("llm", None) or choose_preset(preset).llm, **given)
    if not options.is_remote and not options.max_tokens:
        options = replace(options, max_tokens=choose_preset(preset, options.llm).max_tokens)
    return Summarizer(options)


def summarizer_like(processor: DsgProcessor, preset: str | None = None, **given: Any) -> Summarizer:
    """The summariser that a checkpoint was trained with. Its record is never consent to send text away."""
    record = processor.summarized_by
    recorded = record["llm"]
    name = recorded["name"]
    if preset and "llm" not in given:
        given["llm"] = PRESETS[preset].llm
    if "llm" not in given and name.startswith(REMOTE_PREFIXES):
        raise DsgError(
            f"The model was trained on summaries from {name}, which runs on a server. To send these transcripts "
            f"there, say so with --llm {name} (and --base-url, unless it is OpenAI's)."
        )
    if "llm" not in given and recorded["revision"].startswith(FOLDER_REVISION):
        raise DsgError(f"The model's LLM, {name}, was a local folder. Name that folder with --llm.")
    llm = given.get("llm", name)
    settings: dict[str, Any] = {"llm": llm, "prompts": record["prompts"], "questions": record["questions"]}
    if llm == name:
        settings["revision"] = recorded.get("revision")
    if llm.startswith(REMOTE_PREFIXES) == name.startswith(REMOTE_PREFIXES):
        settings |= {key: recorded.get(key) for key in ("context", "max_tokens", "temperature", "reasoning_effort")}
    if not llm.startswith(REMOTE_PREFIXES):
        settings["precision"] = recorded.get("precision", "float32")
    summarizer = Summarizer(LLMOptions(**settings | given))
    if differences := summary_differences(summarizer.record, record):
        raise DsgError(f"The summaries must be made as the model's were, and would have: {'; '.join(differences)}.")
    return summarizer


def summarize(data: str | Path, summarizer: Summarizer, keep_failed: bool = False) -> bool:
    """Returns False if the dataset already holds these very summaries."""
    manifest, splits = read_manifest(data), read_dataset(data)
    wanted = digest(summarizer.record, summarizer.backend.identity)
    if manifest.summarized == wanted and (keep_failed or not any(any(s["summary_problem"]) for s in splits.values())):
        return False
    summarized = add_summaries(splits, summarizer, keep_failed)
    if read_manifest(data).prepared != manifest.prepared:
        raise DsgError(f"{data} was prepared again meanwhile. The replies are cached: run this command once more.")
    write_dataset(summarized, replace(manifest, summarized=wanted), data)
    return True
