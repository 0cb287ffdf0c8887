"""The figures of an evaluation."""

import io
from collections.abc import Iterator, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from modeling_dsg.scales import Scale

from .display import figure as written
from .files import figure_files
from .predicted import Predicted, VisitPair, column, visit_pairs
from .results import CalibrationGroup, Change, Results

INK, GUIDE = "#1f5c99", "#777777"
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # A scale's title is the user's text, and a dollar sign in it is no formula.
    "text.parse_math": False,
    # Text stays editable, as journals ask.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    # With no date either, the same results give the same bytes.
    "svg.hashsalt": "dsg",
}
_NO_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def draw_figures(labelled: Sequence[Predicted], results: Results) -> dict[str, bytes]:
    """Each file's contents, by its name."""
    title = f"{results.people} people, {results.tested_on}"
    files = {}
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        for name, figure in _figures(labelled, results):
            figure.suptitle(f"SIMULATED DATA\n{title}" if results.simulated else title, fontsize=9)
            for file in figure_files(name):
                kind, contents = file.rpartition(".")[2], io.BytesIO()
                figure.savefig(contents, format=kind, dpi=160, metadata=_NO_DATE.get(kind))
                figure.set_layout_engine("none")  # Laying it out once is enough, and takes half the time.
                files[file] = contents.getvalue()
    return files


def _figures(labelled: Sequence[Predicted], results: Results) -> Iterator[tuple[str, Figure]]:
    yield "predicted_against_true", _scatter(labelled, results.outcome)
    yield "confusion_matrix", _matrix(results.confusion, results.outcome)
    yield "calibration", _calibration(results)
    if results.change:
        yield "change", _change(visit_pairs(labelled), results.change, results.outcome)


def _panels(count: int = 1, side: float = 3.8) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(side * count, side + 0.4), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _diagonal(axes: Axes, lowest: float, highest: float, xlabel: str, ylabel: str) -> None:
    margin = 0.04 * (highest - lowest)
    limits = lowest - margin, highest + margin
    axes.set(xlim=limits, ylim=limits, xlabel=xlabel, ylabel=ylabel)
    axes.plot(limits, limits, color=GUIDE, linewidth=0.8, zorder=0)


def _points(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    axes.scatter(x, y, s=16, color=INK, alpha=0.55, linewidths=0)


def _scatter(labelled: Sequence[Predicted], scale: Scale) -> Figure:
    figure, (axes,) = _panels()
    scores, estimates = (
        column(row.interview.score for row in labelled),
        column(row.prediction.score for row in labelled),
    )
    # Estimates from here on round to a positive score.
    threshold = scale.cutoff - 0.5 * 10**-scale.decimals
    if scale.is_binary:
        axes.set(xlim=(-0.5, 1.5), ylim=(-0.04, 1.04), xlabel=scale.title, ylabel="Estimated probability")
        axes.set_xticks(scale.band_starts, scale.band_names)
        scores += np.random.default_rng(0).uniform(-0.2, 0.2, len(scores))
    else:
        _diagonal(axes, scale.min_score, scale.max_score, f"Measured {scale.title}", f"Estimated {scale.title}")
        axes.axvline(threshold, color=GUIDE, linewidth=0.7, linestyle=":")
    axes.axhline(threshold, color=GUIDE, linewidth=0.7, linestyle=":", label="Cut-off")
    _points(axes, scores, estimates)
    axes.legend(loc="upper left")
    return figure


def _matrix(counts: list[list[int]], scale: Scale) -> Figure:
    figure, (axes,) = _panels(side=4.4)
    # A mesh stays a vector, where an image would not.
    edges = np.arange(len(counts) + 1) - 0.5
    axes.pcolormesh(edges, edges, counts, cmap="Blues", vmin=0, vmax=1.7 * np.max(counts))
    what = scale.title if scale.is_binary else f"{scale.title} band"
    axes.set(xlabel=f"Estimated {what}", ylabel=f"Measured {what}", ylim=(edges[-1], edges[0]))
    names = [name.replace(" ", "\n") for name in scale.band_names]
    axes.set_xticks(range(len(names)), names, fontsize=8)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set_title("Numbers of interviews", fontsize=8)
    axes.spines[:].set_visible(False)
    for (true, estimated), count in np.ndenumerate(counts):
        axes.text(estimated, true, str(count), ha="center", va="center")
    return figure


def _calibration(results: Results) -> Figure:
    scale = results.outcome
    figure, panels = _panels(len(results.calibration))
    for axes, (task, groups) in zip(panels, results.calibration.items(), strict=True):
        if task == "score":
            _diagonal(axes, scale.min_score, scale.max_score, f"Estimated {scale.title}", f"Measured {scale.title}")
            note = f"Slope {written(results.metrics['slope'])}"
        else:
            outcome = scale.band_names[1] if scale.is_binary else f"{scale.title} ≥ {scale.cutoff:g}"
            _diagonal(axes, 0, 1, f"Estimated probability of {outcome}", "Observed share")
            note = f"Brier score {written(results.metrics['brier'])}"
        _groups(axes, groups)
        axes.set_title(f"{note}\nMeans of {len(groups)} quantile groups, 95% intervals", fontsize=8)
    return figure


def _groups(axes: Axes, groups: Sequence[CalibrationGroup]) -> None:
    predicted = [group.predicted for group in groups]
    value, low, high = (column(getattr(group.observed, name) for group in groups) for name in ("value", "low", "high"))
    axes.vlines(predicted, low, high, color=INK, linewidth=1)
    axes.plot(predicted, value, color=INK, marker="o", markersize=4, linewidth=0.8)


def _change(pairs: Sequence[VisitPair], change: Change, scale: Scale) -> Figure:
    figure, (axes,) = _panels()
    measured, estimated = column(pair.measured for pair in pairs), column(pair.estimated for pair in pairs)
    error = change.metrics["error_of_change"].value
    reach = max(np.abs([measured, estimated]).max(), error or 0, 10**-scale.decimals)
    _diagonal(axes, -reach, reach, f"Measured change in {scale.title}", "Estimated change")
    if error:
        axes.axhspan(-error, error, color=GUIDE, alpha=0.15, linewidth=0, label="Within the error of change")
        figure.legend(loc="outside lower center")
    _points(axes, measured, estimated)
    axes.set_title(f"{change.pairs} pairs of visits, r {written(change.metrics['r'])}", fontsize=8)
    return figure
