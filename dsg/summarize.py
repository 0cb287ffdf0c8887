"""`dsg summarize`: adds the summaries to a dataset folder."""

from dataclasses import replace
from typing import Any

from datasets_dsg.runtime.options import REMOTE_PREFIXES
from datasets_dsg.runtime.store import digest
from datasets_dsg.summaries.summarizer import (
    SUMMARY_FEATURES,
    VERSION,
    LLMOptions,
    Summarizer,
    options_of,
    refuse_failures,
)
from modeling_dsg import DsgError, DsgProcessor
from modeling_dsg.embedding import FOLDER_REVISION
from modeling_dsg.processing_dsg import summary_differences

from .dataset import DatasetFolder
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


def summarize(dataset: DatasetFolder, summarizer: Summarizer, keep_failed: bool = False) -> bool:
    """Returns False if the dataset already holds these very summaries."""
    key = digest(VERSION, dataset.manifest.screened, summarizer.record, summarizer.backend.identity)
    has_failures = any(own.summaries and own.summaries.summary_problem for own in dataset.interviews)
    if dataset.manifest.summarized == key and (keep_failed or not has_failures):
        return False
    summaries = summarizer.summarize(dataset.interviews)
    if not keep_failed:
        refuse_failures(dataset.interviews, summaries)
    columns = {interview.id: own.columns() for interview, own in zip(dataset.interviews, summaries, strict=True)}
    dataset.store(SUMMARY_FEATURES, columns, summarized=key)
    return True
