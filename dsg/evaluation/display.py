"""The contents of metrics.json as Markdown tables, which read well in a terminal too."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from datasets_dsg.account import SIMULATED_NOTICE

from ..checkpoint.baselines import BASELINE_TITLES
from .paper import HEADLINES, ZERO_SHOT_ON_EDAIC, how_this_run_differs

METRIC_TITLES = {
    "ccc": "CCC",
    "mae": "MAE",
    "rmse": "RMSE",
    "r": "r",
    "f1": "F1",
    "auroc": "AUROC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "macro_f1": "Macro-F1",
    "kappa": "Weighted kappa",
}
GROUPS = {
    "Score": ("ccc", "mae", "rmse", "r"),
    "Screening": ("f1", "auroc", "sensitivity", "specificity"),
    "Severity": ("macro_f1", "kappa"),
}


def plain(text: object) -> str:
    """Users' text, with nothing left that Markdown or HTML would act on."""
    return re.sub(r"[\\`*_\[\]<>|&#~]", r"\\\g<0>", " ".join(str(text).split()))


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def _figure(result: Mapping[str, Any]) -> str:
    return "n/a" if result["value"] is None else "{value:.2f} [{low:.2f}, {high:.2f}]".format(**result)


def _figures(results: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    return [_figure(results[name]) for name in names]


def _comparison(results: Mapping[str, Any], title: str) -> str:
    names = GROUPS[title]
    rows = [[title, *(METRIC_TITLES[name] for name in names)], ["DSG", *_figures(results["metrics"], names)]]
    rows += [[label, *_figures(results["baselines"][name], names)] for name, label in BASELINE_TITLES.items()]
    if title == "Score":
        differences = results["differences"]
        rows += [[f"DSG - {label}", *_figures(differences[name], names)] for name, label in BASELINE_TITLES.items()]
    return markdown_table(rows)


def _subgroups(title: str, groups: Mapping[str, Any], columns: Mapping[str, str], fewest: int) -> list[str]:
    rows = [
        [plain(name), str(group["people"]), *_figures(group.get("metrics", group), list(columns))]
        for name, group in groups.items()
        if group["people"] >= fewest
    ]
    return [markdown_table([[title, "People", *columns.values()], *rows])] if rows else []


def describe_results(results: Mapping[str, Any], smallest_group: int = 1) -> str:
    """Groups under `smallest_group` people are left out, where their figures could give one person's score away."""
    counts = results["left_out"]
    blocks = [SIMULATED_NOTICE] * results["simulated"]
    blocks.append(
        f"Tested on {results['people']} people ({results['tested_on']}). Left out: {counts['unlabelled']} unlabelled, "
        f"{counts['excluded']} excluded in prepare. Counted with masked summaries: {results['masked_summaries']}."
    )
    if results["people"] < smallest_group:
        return "\n\n".join([*blocks, "That is too few to show figures."])
    blocks.append("Brackets are 95% bootstrap intervals over people.")
    blocks += [_comparison(results, title) for title in GROUPS]
    by_gender = {name: METRIC_TITLES[name] for name in ("ccc", "mae", "sensitivity")} | {"bias": "Bias"}
    blocks += _subgroups("Gender", results["by_gender"], by_gender, smallest_group)
    by_band = {"all": {"people": results["people"]} | results["metrics"]} | results["by_band"]
    errors = {"bias": "Bias", "coverage": "90% interval's coverage", "width": "Its width"}
    blocks += _subgroups("True band", by_band, errors, smallest_group)
    if headline := HEADLINES.get(results["corpus"]):
        text = f"The paper's own figures, not measured here: {_listed(headline)}"
        if results["corpus"] == "edaic":
            text += f" on the test split, and {_listed(ZERO_SHOT_ON_EDAIC)} for GPT-o3 zero-shot"
        blocks.append(f"{text}. {how_this_run_differs(plain(results['llm']), plain(results['embedder']))}")
    return "\n\n".join(blocks)


def _listed(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{METRIC_TITLES[name]} {value}" for name, value in figures.items())
