"""Results as Markdown tables, which read well in a terminal too."""

import re
from collections.abc import Iterator, Mapping, Sequence

from datasets_dsg.record import SIMULATED_NOTICE
from modeling_dsg.scales import Scale

from ..baselines import DSG
from ..checkpoint import BASELINE_TITLES, PART_TITLES
from .paper import HEADLINES, ZERO_SHOT, how_this_run_differs
from .results import Change, Measure, Measures, Results
from .sample import FEWEST_FOR_INTERVAL

METRIC_TITLES = {
    "ccc": "CCC",
    "mae": "MAE",
    "rmse": "RMSE",
    "r": "r",
    "f1": "F1",
    "auroc": "AUROC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "brier": "Brier score",
    "macro_f1": "Macro-F1",
    "kappa": "Weighted kappa",
}
_TITLES = METRIC_TITLES | {
    "bias": "Bias",
    "coverage": "90% interval's coverage",
    "width": "Its width",
    "mae_of_no_change": 'MAE of "no change"',
    "mae_minus_no_change": "Their difference",
}
_TASKS = {
    "Score": ("ccc", "mae", "rmse", "r"),
    "Screening": ("f1", "auroc", "sensitivity", "specificity", "brier"),
    "Severity": ("macro_f1", "kappa"),
}
# Its name, its number of people and their figures.
_Group = tuple[str, int, Measures]
BRACKETS = (
    f"Brackets are 95% bootstrap intervals over people. A figure has none if fewer than {FEWEST_FOR_INTERVAL} people "
    "are behind it, or if no resample moves it."
)


def plain(text: object) -> str:
    """Users' text, with nothing left that Markdown or HTML would act on."""
    return re.sub(r"[\\`*_\[\]<>|&#~]", r"\\\g<0>", " ".join(str(text).split()))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun if number == 1 else 'people' if noun == 'person' else noun + 's'}"


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def figure(measure: Measure | None, places: int = 2) -> str:
    if measure is None or measure.value is None:
        return "n/a"
    interval = "" if measure.low is None else f" [{measure.low:z.{places}f}, {measure.high:z.{places}f}]"
    return f"{measure.value:z.{places}f}{interval}"


def tasks_of(scale: Scale) -> dict[str, tuple[str, ...]]:
    """Each table's metrics, the main table first."""
    return {"Screening": _TASKS["Screening"]} if scale.is_binary else _TASKS


def measures_table(title: str, names: Sequence[str], rows: Mapping[str, Measures]) -> str:
    lines = [[label, *(figure(measures.get(name)) for name in names)] for label, measures in rows.items()]
    return markdown_table([[title, *(_TITLES[name] for name in names)], *lines])


def _groups_table(title: str, names: Sequence[str], groups: Sequence[_Group]) -> str:
    lines = [
        [plain(label), str(people), *(figure(figures.get(name)) for name in names)] for label, people, figures in groups
    ]
    return markdown_table([[title, "People", *(_TITLES[name] for name in names)], *lines])


def describe_results(results: Results, smallest_group: int = 1) -> str:
    """Groups under `smallest_group` people are left out, where their figures could give one person's score away."""
    return "\n\n".join(_paragraphs(results, smallest_group))


def _paragraphs(results: Results, smallest_group: int) -> Iterator[str]:
    if results.simulated:
        yield SIMULATED_NOTICE
    yield (
        f"Tested on {counted(results.people, 'person')} ({results.tested_on}). "
        f"Left out: {results.left_out.unlabelled} unlabelled, {results.left_out.excluded} excluded in prepare. "
        f"Counted with masked summaries: {results.masked_summaries}."
    )
    if results.people < smallest_group:
        yield "That is too few to show figures."
        return
    yield from _cautions(results)
    yield BRACKETS
    yield from _task_tables(results)
    if results.network_share is not None:
        yield _network_share(results)
    yield from _group_tables(results, smallest_group)
    if results.change and results.change.people >= smallest_group:
        yield from _change(results.change, smallest_group)
    if headline := HEADLINES.get(results.corpus):
        text = f"The paper's figures, not measured here: {_listed(headline)}"
        if zero_shot := ZERO_SHOT.get(results.corpus):
            text += f" on the test split, and {_listed(zero_shot)} for GPT-o3 zero-shot"
        yield f"{text}. {how_this_run_differs(plain(results.llm), plain(results.embedder))}"


def _cautions(results: Results) -> Iterator[str]:
    if not results.overlap_checked:
        yield (
            "This copy of the model has no digests of the interviews that trained it, so DSG could not check that "
            "these are other people."
        )
    if results.no_score_reasons:
        counts = ", ".join(f"{reason.replace('_', ' ')}: {count}" for reason, count in results.no_score_reasons.items())
        yield f"The figures count every estimate, also those that a report withholds as unreliable ({counts})."
    if lacking := results.missing_inputs.get("findings"):
        yield (
            f"{counted(lacking, 'interview')} had no findings from the finder that the model was trained with, and "
            "were scored without findings. Train the model again to use today's finder."
        )
    if results.sized_the_interval:
        yield (
            f"{results.sized_the_interval} of these interviews sized the model's interval, so they are left out of "
            "its coverage and width."
        )


def _task_tables(results: Results) -> Iterator[str]:
    titles = BASELINE_TITLES | PART_TITLES
    system = "DSG" if results.architecture == DSG else plain(results.architecture)
    for index, (task, names) in enumerate(tasks_of(results.outcome).items()):
        rows = {system: results.metrics}
        if task == "Severity" and results.severity_stage:
            rows["Its severity stage"] = results.severity_stage
        others = results.baselines if index else results.baselines | results.parts
        rows |= {titles[name]: measures for name, measures in others.items()}
        if not index:
            rows |= {f"{system} - {titles[name]}": results.differences[name] for name in others}
        yield measures_table(task, names, rows)


def _network_share(results: Results) -> str:
    stages = [f"{share:.2f} in {stage}" for stage, share in results.network_shares.items() if stage != "score"]
    start = "On average over the folds, the" if results.folds else "The"
    text = f"{start} networks' share in the score (`network_share`) is {results.network_share:.2f}"
    if stages:
        text += f", and it is {' and '.join(stages)}"
    return text + (". The linear model has the rest." if results.parts else ".")


def _group_tables(results: Results, smallest_group: int) -> Iterator[str]:
    genders = [(name, group.people, group.metrics) for name, group in results.by_gender.items()]
    bands = [(name, group.people, group.measures) for name, group in results.by_band.items()]
    by_gender = ("auroc", "sensitivity", "specificity") if results.outcome.is_binary else ("ccc", "mae", "sensitivity")
    tables: dict[str, tuple[Sequence[str], list[_Group]]] = {"Gender": ((*by_gender, "bias"), genders)}
    if bands:
        tables["True band"] = ("bias", "coverage", "width"), [("all", results.people, results.metrics), *bands]
    for title, (names, groups) in tables.items():
        if shown := [group for group in groups if group[1] >= smallest_group]:
            yield _groups_table(title, names, shown)


def _change(change: Change, smallest_group: int) -> Iterator[str]:
    names = ("r", "ccc", "mae", "mae_of_no_change", "mae_minus_no_change")
    yield _groups_table("Change between visits", names, [(f"{change.pairs} pairs", change.people, change.metrics)])
    if change.called_real is not None:
        text = (
            f"The model's error of change is {change.metrics['error_of_change'].value:.1f} points, and it covered a "
            f"share of {figure(change.metrics['coverage'])} of the pairs. The estimated change exceeded "
            f"it in {change.called_real} of them"
        )
        if change.called_real >= smallest_group:
            text += f"; a share of {figure(change.metrics['same_direction'])} of those went the measured way"
        yield f"{text}."


def _listed(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{METRIC_TITLES[name]} {value}" for name, value in figures.items())
