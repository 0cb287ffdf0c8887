"""The methods page, from the records of the model and the dataset. It holds no id and none of anybody's words."""

import json
import platform
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from importlib.resources import files

import jinja2
import numpy as np

from datasets_dsg.corpora import BUILDERS
from datasets_dsg.languages.identify import count_words
from datasets_dsg.record import FRAME_MODALITIES, Interview
from modeling_dsg.scales import Scale

from ..checkpoint import BASELINE_TITLES, PART_TITLES, Checkpoint, SummarizedDataset
from .display import counted, describe_results, markdown_table, plain
from .predicted import Predicted, column
from .results import Results
from .sample import FEWEST_FOR_INTERVAL
from .statistics import BOOTSTRAP_SAMPLES
from .tables import has_masked_summaries

LIBRARIES = ("dsg", "torch", "transformers", "datasets", "accelerate", "numpy", "scipy")


def population_title(corpus: str, simulated: bool) -> str:
    published = BUILDERS[corpus].title if corpus in BUILDERS else ""
    return "a simulated cohort" if simulated else published or "a private study"


def describe_settings(settings: Mapping[str, object]) -> str:
    """A record of names and values, nested or not, on one line."""
    return "; ".join(
        f"{plain(name)}: {f'({describe_settings(value)})' if isinstance(value, dict) else plain(value)}"
        for name, value in settings.items()
    )


def methods_page(
    checkpoint: Checkpoint,
    dataset: SummarizedDataset,
    labelled: Sequence[Predicted],
    results: Results,
    is_training_source: bool,
) -> str:
    manifest, scale = dataset.manifest, checkpoint.scale
    # With cross-validation, it is the folds' models that were measured.
    record = labelled[0].checkpoint.record
    tested = list({row.interview.id: row.interview for row in labelled}.values())
    splits = {split: dataset.in_split(split) for split in manifest.splits}
    found_by = Counter(interview.findings.found_by for interview in tested if interview.findings)
    trained_people = [row.checkpoint.record.population.people for row in labelled]
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"plain": plain, "counted": counted, "settings": describe_settings}
    return environment.from_string((files(__package__) / "methods.md").read_text("utf-8")).render(
        manifest=manifest,
        scale=scale,
        record=record,
        config=checkpoint.model.config,
        processor=checkpoint.processor,
        results=results,
        is_training_source=is_training_source,
        trained_people=" to ".join(map(str, sorted({min(trained_people), max(trained_people)}))),
        trained_on=population_title(record.corpus, record.simulated),
        tested_in=population_title(manifest.corpus, manifest.simulated),
        interviews=dataset.interviews,
        people=len({interview.person for interview in dataset.interviews}),
        repaired=sum(bool(interview.repairs) for interview in dataset.interviews),
        tested=len(tested),
        positive=int(scale.is_positive(column(interview.score for interview in tested)).sum()),
        participants=_participants(
            {name.capitalize(): interviews for name, interviews in splits.items()} | {"Tested": tested}, scale
        ),
        finders=[(json.loads(finder), count) for finder, count in found_by.most_common()],
        comparators=[(BASELINE_TITLES | PART_TITLES)[name] for name in results.differences],
        resamples=BOOTSTRAP_SAMPLES,
        fewest_for_interval=FEWEST_FOR_INTERVAL,
        performance=describe_results(results, FEWEST_FOR_INTERVAL),
        versions=", ".join(library_versions()),
        # Indented as code, so that markup in a prompt stays text.
        prompts=textwrap.indent(
            json.dumps(checkpoint.processor.summarized_by["prompts"], indent=1, ensure_ascii=False), "    "
        ),
    )


def library_versions() -> Iterator[str]:
    yield f"Python {platform.python_version()}"
    for library in LIBRARIES:
        try:
            yield f"{library} {version(library)}"
        except PackageNotFoundError:
            yield f"{library} (from a clone)"


def _participants(groups: Mapping[str, Sequence[Interview]], scale: Scale) -> str:
    genders = sorted({interview.gender or "" for interviews in groups.values() for interview in interviews})
    columns = [_characteristics(interviews, scale, genders) for interviews in groups.values()]
    return markdown_table(
        [["", *groups], *([plain(name), *(str(cells[name]) for cells in columns)] for name in columns[0])]
    )


def _characteristics(interviews: Sequence[Interview], scale: Scale, genders: Sequence[str]) -> dict[str, object]:
    scores = [interview.score for interview in interviews if interview.score is not None]
    bands, given = Counter(scale.band_index(scores)), Counter(interview.gender or "" for interview in interviews)
    severity = {f"{scale.title}, mean (SD)": _mean_and_spread(scores)}
    severity |= {f"Band: {name}": str(bands[band]) for band, name in enumerate(scale.band_names)}
    return {
        "People": len({interview.person for interview in interviews}),
        "Interviews": len(interviews),
        "Without a label": len(interviews) - len(scores),
        "Positive": scale.is_positive(scores).sum(),
        **({} if scale.is_binary else severity),
        **{f"Gender: {gender or 'not given'}": given[gender] for gender in genders},
        "Participant's words, mean (SD)": _mean_and_spread(
            [count_words(" ".join(interview.texts)) for interview in interviews]
        ),
        **{
            f"Without {m}": sum(not len(getattr(interview, m).values) for interview in interviews)
            for m in FRAME_MODALITIES
        },
        "With masked summaries": sum(map(has_masked_summaries, interviews)),
    }


def _mean_and_spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.1f} ({np.std(values, ddof=1):.1f})" if len(values) > 1 else "n/a"
