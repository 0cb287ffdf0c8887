"""Whether DSG's way from sound to a prediction carries a signal: acted sadness, which is not depression.

python benchmarks/voice.py DATA/voices/acted [--audio facebook/wav2vec2-base-960h]

Each clip is an interview of one turn. Its words are left out, and no actor is in both training and test.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from fusion import cross_validate
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.preprocessing import StandardScaler

from datasets_dsg.read.pooling import pool
from datasets_dsg.record import Interview, Turn
from datasets_dsg.recordings.activity import speech_spans
from datasets_dsg.recordings.sound import RATE, decode, mono
from datasets_dsg.recordings.transcription import Track
from datasets_dsg.recordings.voice import Extractor, extractor_named
from datasets_dsg.splits import person_folds
from dsg.checkpoint.examples import Examples
from modeling_dsg.inputs import Inputs, Ragged

# Both of the actors' sentences have six words, and only their number is used, for the speaking rate.
SENTENCE = "Kids are talking by the door."


def features_of(path: Path, extractor: Extractor) -> np.ndarray:
    samples = mono(decode(path, []))
    speech = speech_spans(samples) or [(0, len(samples))]
    turns = [Turn(SENTENCE, start=speech[0][0] / RATE, end=speech[-1][1] / RATE)]
    return pool([extractor(Track(samples, speech), turns)], turns, "audio", []).values[0]


def linear_estimates(features: np.ndarray, sad: np.ndarray, actors: np.ndarray) -> np.ndarray:
    """Logistic regression on DSG's folds, with its penalty chosen among the training actors."""
    estimates, fold_of = np.empty(len(sad)), person_folds(list(actors), 5, "outer")
    for tested in (fold_of == fold for fold in range(5)):
        scaled = np.nan_to_num(StandardScaler().fit(features[~tested]).transform(features))
        inner = list(GroupKFold(4).split(scaled[~tested], groups=actors[~tested]))
        model = GridSearchCV(
            LogisticRegression(max_iter=1000), {"C": np.logspace(-3, 1, 5)}, cv=inner, scoring="roc_auc"
        )
        estimates[tested] = model.fit(scaled[~tested], sad[~tested]).predict_proba(scaled[tested])[:, 1]
    return estimates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("acted", type=Path)
    parser.add_argument("--audio")
    parser.add_argument("--features", type=Path, help="a .npy file that keeps the features between runs")
    options = parser.parse_args()
    clips = pd.read_csv(options.acted / "labels.csv", dtype={"actor": str})
    if options.features and options.features.exists():
        features = np.load(options.features)
    else:
        extractor = extractor_named(options.audio)
        features = np.stack([features_of(options.acted / name, extractor) for name in clips.file])
        if options.features:
            np.save(options.features, features)
    sad, actors = clips.sad.to_numpy(), clips.actor.to_numpy(str)
    interviews = [Interview([], id=clip.file, person=clip.actor, score=float(clip.sad)) for clip in clips.itertuples()]
    inputs = {"text": Ragged([torch.zeros(1, 1)] * len(clips)), "audio": Ragged(torch.tensor(features).split(1))}
    estimates = cross_validate(Examples(interviews, Inputs.of(inputs)), ["audio"])
    systems = {
        "DSG": estimates["score"],
        "its networks alone": estimates["network_score"],
        "linear": linear_estimates(features, sad, actors),
    }
    rows_of, random = [np.flatnonzero(actors == actor) for actor in np.unique(actors)], np.random.default_rng(0)
    draws = [np.concatenate([rows_of[i] for i in random.integers(len(rows_of), size=len(rows_of))]) for _ in range(500)]
    for name, values in systems.items():
        low, high = np.percentile([roc_auc_score(sad[rows], values[rows]) for rows in draws], [2.5, 97.5])
        print(f"{name}: AUROC {roc_auc_score(sad, values):.2f} ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
