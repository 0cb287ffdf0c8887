"""A model's Hub card: written from its record, and given its results once it is evaluated."""

import json
import re
from importlib.resources import files
from pathlib import Path

import yaml
from huggingface_hub import EvalResult, ModelCard, ModelCardData

from datasets_dsg.folder import CARD
from datasets_dsg.outputs import OutputFolder, write_private
from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgConfig, DsgError
from modeling_dsg.processing_dsg import PROCESSOR_FILE

from ..checkpoint import TrainingRecord
from ..evaluation.display import METRIC_TITLES, counted, describe_results, plain
from ..evaluation.methods import population_title
from ..evaluation.results import Results

# The figures of a smaller group could give away a member's score.
SMALLEST_GROUP = 5
MODEL_PLACEHOLDER = 'MODEL = "path/to/model"'
TASK = "depression-assessment"
_SOURCE = "card"
_NOT_EVALUATED = "Not evaluated yet. `dsg evaluate MODEL DATA --out DIR` on its own dataset fills this in."
_RESULTS_SECTION = re.compile(r"^## Results *$(.*?)(?=^## |\Z)", re.MULTILINE | re.DOTALL)
_MARK = "<!-- dsg evaluate replaces the paragraphs with these digests, and keeps any others: {} -->"
_MARKED = re.compile(_MARK.format(r"([\w ]*)"))
# Release 0.1 left no mark, and wrote only these.
_RELEASED_PARAGRAPH = re.compile(
    r"SIMULATED DATA: .*accuracy\.|Tested on \d+ people .*summaries: \d+\.|That is too few to show figures\."
    r"|Brackets are 95% bootstrap intervals over people\.|The paper's own figures, .*predicted one\."
    r"|\| (Score +\| CCC|Screening +\| F1|Severity +\| Macro-F1|(Gender|True band) +\| People) .*(\n\|.*)+"
)


def _name(corpus: str, simulated: bool) -> str:
    return f"dsg-{'simulated' if simulated else corpus}"


def new_card(folder: Path) -> str:
    config = DsgConfig.from_pretrained(folder)
    record = TrainingRecord.from_json(config.training, config.margins)
    name = _name(record.corpus, record.simulated)
    metadata = ModelCardData(
        model_name=name,
        library_name="transformers",
        language=[language for language in record.population.languages if language != "other"] or None,
        # Weights may be bound by the terms of the data that they were trained on.
        license="apache-2.0" if record.simulated else "other",
        tags=["dsg", "depression", "multimodal", "custom_code", *(["synthetic"] if record.simulated else [])],
    )
    card = ModelCard.from_template(
        metadata,
        template_str=(files(__package__) / "template.md").read_text("utf-8"),
        name=name,
        scale=config.outcome,
        config=config,
        record=record,
        processor=json.loads((folder / PROCESSOR_FILE).read_bytes()),
        population=population_title(record.corpus, record.simulated),
        results=_NOT_EVALUATED,
        model_line=MODEL_PLACEHOLDER,
        plain=plain,
        counted=counted,
    )
    return f"{card}\n"


def write_card(folder: Path) -> None:
    """For a model that was just trained. An earlier card that its user had edited is kept beside it."""
    with OutputFolder(folder) as out:
        if out.is_intact(CARD) and not _is_unedited(out):
            # A card of release 0.1 may have been edited. With a line break more, it is kept like one that was.
            with (folder / CARD).open("ab") as earlier:
                earlier.write(b"\n")
        out.write(CARD, new_card(folder), _SOURCE)


def _is_unedited(out: OutputFolder) -> bool:
    return CARD in out.names(_SOURCE) and out.is_intact(CARD)


def add_results(folder: Path, results: Results) -> None:
    """Replace the card's earlier results. All else in it stays, whoever wrote it."""
    path = folder / CARD
    if not path.exists():
        write_card(folder)
    with OutputFolder(folder) as out:
        text = _with_results(_read_card(path), results)
        if _is_unedited(out):
            out.write(CARD, text, _SOURCE)
        else:
            # Past the record, in which it thus stays an edited file that a later training must keep.
            write_private(path, text)


def _read_card(path: Path) -> ModelCard:
    try:
        return ModelCard(path.read_text("utf-8-sig"))
    except (ValueError, yaml.YAMLError):
        raise DsgError(
            f"{path} is not UTF-8 text with valid front matter, so it did not get the results. Mend or delete it."
        ) from None


def _with_results(card: ModelCard, results: Results) -> str:
    others = [result for result in card.data.get("eval_results") or () if not _is_ours(result, results)]
    card.data["eval_results"] = [*others, *_eval_results(results)] or None
    card.data["model_name"] = card.data.get("model_name") or _name(results.corpus, results.simulated)
    paragraphs = describe_results(results, SMALLEST_GROUP).split("\n\n")
    paragraphs.insert(0, _MARK.format(" ".join(map(_short_digest, paragraphs))))
    text = card.text if _RESULTS_SECTION.search(card.text) else f"{card.text}\n\n## Results\n"
    card.text = _RESULTS_SECTION.sub(
        lambda section: "\n\n".join(["## Results", *paragraphs, *_users_paragraphs(section[1]), ""]), text, count=1
    )
    return str(card)


def _short_digest(paragraph: str) -> str:
    return digest(paragraph.strip())[:8]


def _users_paragraphs(section: str) -> list[str]:
    mark = _MARKED.search(section)

    def is_ours(paragraph: str) -> bool:
        if mark:
            return _short_digest(paragraph) in mark[1].split()
        return paragraph == _NOT_EVALUATED or bool(_RELEASED_PARAGRAPH.fullmatch(paragraph))

    paragraphs = (paragraph.strip("\n") for paragraph in _MARKED.sub("", section).split("\n\n"))
    return [paragraph for paragraph in paragraphs if paragraph and not is_ours(paragraph)]


def _dataset_type(results: Results) -> str:
    return "simulated" if results.simulated else results.corpus


def _is_ours(result: EvalResult, results: Results) -> bool:
    return (result.task_type, result.dataset_type) == (TASK, _dataset_type(results))


def _eval_results(results: Results) -> list[EvalResult]:
    values = {name: measure.value for name, measure in results.metrics.items() if name in METRIC_TITLES}
    return [
        EvalResult(
            task_type=TASK,
            dataset_type=_dataset_type(results),
            dataset_name=f"{population_title(results.corpus, results.simulated)}, {results.tested_on}",
            metric_type=name,
            metric_name=METRIC_TITLES.get(name, "The networks' share in the score"),
            metric_value=round(value, 4),
        )
        for name, value in (values | {"network_share": results.network_share}).items()
        if value is not None and results.people >= SMALLEST_GROUP
    ]
