"""Whether a model's score means anything for an interview, judged by what it was trained on."""

import numpy as np

from datasets_dsg.languages.identify import count_words, language_of
from datasets_dsg.record import Interview

from .baselines import mean_embeddings
from .examples import Examples
from .linear import Floats
from .record import Population, TrainingRecord

# The fewest whose errors can size a 90% interval. A model of fewer cannot know how wrong it is.
FEWEST_PEOPLE = 9
FEWEST_WORDS = 10
# How far below the training rows' mean similarity, in their standard deviations, an interview may lie.
SIMILARITY_SPREADS = 4.0
LARGEST_SIMILARITY_NEEDED = 0.6


def _words(interview: Interview) -> float:
    return count_words(" ".join(interview.texts))


def similarities(examples: Examples, centre: Floats) -> Floats:
    """The cosine between each interview's mean embedding and the training rows'."""
    embeddings = mean_embeddings(examples)
    return embeddings @ centre / (np.linalg.norm(embeddings, axis=1) * np.linalg.norm(centre))


def describe_population(examples: Examples, centre: Floats) -> Population:
    alike = similarities(examples, centre)
    least = min(alike.min(), alike.mean() - SIMILARITY_SPREADS * alike.std(), LARGEST_SIMILARITY_NEEDED)
    return Population(
        people=len(set(examples.persons)),
        interviews=len(examples),
        languages=sorted({language_of(interview.texts) for interview in examples.interviews}),
        fewest_words=int(max(FEWEST_WORDS, np.percentile(list(map(_words, examples.interviews)), 5) / 2)),
        least_similarity=round(float(least), 2),
    )


def reasons_for_no_score(interview: Interview, similarity: float, record: TrainingRecord) -> list[str]:
    """Keys into the report's wording. Empty if the interview can be scored."""
    population, held_out = record.population, record.held_out
    too_few = population.people < FEWEST_PEOPLE
    too_short = _words(interview) < population.fewest_words
    other_language = language_of(interview.texts) not in population.languages
    checks = {
        "simulated_model": record.simulated and not interview.simulated,
        "too_few_people": too_few,
        "too_little_speech": too_short,
        "other_language": other_language,
        "unlike_training": similarity < population.least_similarity and not too_short and not other_language,
        "no_better_than_mean": held_out is not None and held_out.mae >= held_out.mae_of_mean and not too_few,
    }
    return [reason for reason, applies in checks.items() if applies]
