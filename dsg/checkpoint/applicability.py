"""Whether a model's score means anything for an interview, judged by what it was trained on."""

from typing import Any

import numpy as np

from datasets_dsg.languages.identify import count_words, language_of

from .baselines import mean_embeddings
from .corpus import Row
from .examples import Examples
from .linear import Floats

FEWEST_WORDS = 10
# How far below the training rows' mean similarity, in their standard deviations, an interview may lie.
SIMILARITY_SPREADS = 4.0
LARGEST_SIMILARITY_NEEDED = 0.6


def _words(row: Row) -> float:
    return count_words(" ".join(row["text"]))


def similarities(examples: Examples, centre: Floats) -> Floats:
    """The cosine between each interview's mean embedding and the training rows'."""
    embeddings = mean_embeddings(examples)
    return embeddings @ centre / (np.linalg.norm(embeddings, axis=1) * np.linalg.norm(centre))


def describe_population(examples: Examples, centre: Floats) -> dict[str, Any]:
    alike = similarities(examples, centre)
    least = min(alike.min(), alike.mean() - SIMILARITY_SPREADS * alike.std(), LARGEST_SIMILARITY_NEEDED)
    return {
        "people": len(set(examples.column("person"))),
        "interviews": len(examples),
        "languages": sorted({language_of(row["text"]) for row in examples.rows}),
        "fewest_words": int(max(FEWEST_WORDS, np.percentile(list(map(_words, examples.rows)), 5) / 2)),
        "least_similarity": round(float(least), 2),
    }


def reasons_for_no_score(row: Row, similarity: float, training: dict[str, Any]) -> list[str]:
    """Keys into the report's wording. Empty if the interview can be scored."""
    population, held_out = training["population"], training["held_out"]
    too_short = _words(row) < population["fewest_words"]
    other_language = language_of(row["text"]) not in population["languages"]
    checks = {
        "simulated_model": training["simulated"] and not row["simulated"],
        "too_little_speech": too_short,
        "other_language": other_language,
        "unlike_training": similarity < population["least_similarity"] and not too_short and not other_language,
        "no_better_than_mean": held_out["mae"] >= held_out["mae_of_mean"],
    }
    return [reason for reason, applies in checks.items() if applies]
