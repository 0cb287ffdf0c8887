"""The names of the files that an evaluation writes."""

from .results import METRICS_FILE

PREDICTIONS_FILE, ITEMS_FILE, METRICS_TABLE, METHODS_FILE = "predictions.csv", "items.csv", "metrics.csv", "methods.md"
_PREVIEWS = ("predicted_against_true", "confusion_matrix")
_FIGURES = (*_PREVIEWS, "calibration", "change")


def figure_files(name: str) -> list[str]:
    return [f"figures/{name}.pdf", f"figures/{name}.svg", *([f"{name}.png"] if name in _PREVIEWS else [])]


FILES = (
    *(PREDICTIONS_FILE, ITEMS_FILE, METRICS_FILE, METRICS_TABLE, METHODS_FILE),
    *(file for name in _FIGURES for file in figure_files(name)),
)
