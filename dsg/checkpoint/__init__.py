"""The model folder: its training record, and its predictions for interviews."""

from .baselines import BASELINE_TITLES, PART_TITLES
from .dataset import SummarizedDataset
from .folder import MODEL_FILES, Checkpoint, fold_folder, locate
from .prediction import Prediction, estimate_scores
from .record import TrainingRecord, read_record
from .trained_interviews import people_digest

__all__ = [
    "BASELINE_TITLES",
    "MODEL_FILES",
    "PART_TITLES",
    "Checkpoint",
    "Prediction",
    "SummarizedDataset",
    "TrainingRecord",
    "estimate_scores",
    "fold_folder",
    "locate",
    "people_digest",
    "read_record",
]
