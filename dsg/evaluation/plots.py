"""Predicted against true scores, and the confusion matrix of the bands."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from datasets_dsg.private_files import private_file
from modeling_dsg.scales import BAND_NAMES, POSITIVE_FROM, Scale


def write_plots(rows: Sequence[Mapping[str, Any]], results: Mapping[str, Any], scale: Scale, out: Path) -> None:
    title = f"{'SIMULATED DATA, ' * results['simulated']}{results['people']} people, {results['tested_on']}"
    figures = {"predicted_against_true": _scatter(rows, scale), "confusion_matrix": _matrix(results["confusion"])}
    for name, figure in figures.items():
        figure.suptitle(title, fontsize=10)
        with private_file(out / f"{name}.png") as temporary:
            figure.savefig(temporary, format="png", dpi=130)


def _scatter(rows: Sequence[Mapping[str, Any]], scale: Scale) -> Figure:
    figure = Figure(figsize=(5, 5), layout="constrained")
    limits = (-1, scale.max_score + 1)
    axes = figure.add_subplot(xlim=limits, ylim=limits, xlabel=f"{scale.title} score", ylabel="Estimate")
    axes.axline((0, 0), slope=1, color="grey", linewidth=1)
    for line in (axes.axhline, axes.axvline):
        line(POSITIVE_FROM - 0.5, color="grey", linewidth=0.6, linestyle=":")
    axes.scatter([row["score"] for row in rows], [row["prediction"] for row in rows], s=16, alpha=0.6)
    return figure


def _matrix(counts: list[list[int]]) -> Figure:
    figure = Figure(figsize=(5.5, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="Predicted band", ylabel="True band")
    axes.imshow(counts, cmap="Blues", vmax=1.6 * np.max(counts))
    names = [name.replace(" ", "\n") for name in BAND_NAMES]
    axes.set(xticks=range(len(names)), yticks=range(len(names)), xticklabels=names, yticklabels=names)
    for (true, predicted), count in np.ndenumerate(counts):
        axes.text(predicted, true, str(count), horizontalalignment="center", verticalalignment="center")
    return figure
