"""Chooses the LLM and its settings: from a preset and options, or as a checkpoint was trained."""

from dataclasses import replace
from typing import Any

from datasets_dsg.runtime.options import REMOTE_PREFIXES
from datasets_dsg.summaries.summarizer import (
    LLMOptions,
    Summarizer,
    options_of,
)
from modeling_dsg import DsgError, DsgProcessor
from modeling_dsg.embedding import FOLDER_REVISION
from modeling_dsg.processing_dsg import summary_differences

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
    options = options_of(record)
    llm = given.get("llm", name)
    if llm.startswith(REMOTE_PREFIXES) != options.is_remote:
        options = LLMOptions(llm, prompts=options.prompts, questions=options.questions)
    elif llm != name:
        options = replace(options, revision=None)
    summarizer = Summarizer(replace(options, **given))
    if differences := summary_differences(summarizer.record, record):
        raise DsgError(f"The summaries must be made as the model's were, and would have: {'; '.join(differences)}.")
    return summarizer
