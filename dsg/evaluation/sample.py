"""Labelled interviews with one bootstrap of their people, which all predictors share so that differences are paired."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from modeling_dsg.scales import Scale

from . import statistics
from .results import Measure, Measures
from .statistics import Floats, Mask, weighted_mean

# Resampling fewer people shows next to nothing of the uncertainty.
FEWEST_FOR_INTERVAL = 5
Indices = NDArray[np.intp]
# For each metric, its value on the data and then on each resample.
Resamples = dict[str, Floats]


@dataclass(frozen=True)
class Sample:
    """Arrays that its methods take have a value for every row, also in a sample that `within` has narrowed."""

    scale: Scale
    persons: NDArray[np.str_]
    scores: Floats
    weights: Floats
    # Metrics are averaged over these sets of rows: the official folds, or else just all rows.
    row_sets: Sequence[Indices]

    @classmethod
    def of(
        cls, scale: Scale, persons: Sequence[str], scores: Sequence[float], seed: int, folds: Sequence[object] = ()
    ) -> "Sample":
        """With `folds`, one for each row, a metric is averaged over the folds."""
        by_fold = [np.flatnonzero(np.array(folds) == fold) for fold in dict.fromkeys(folds)]
        weights = statistics.bootstrap_weights(persons, seed)
        return cls(scale, np.array(persons), np.array(scores, float), weights, by_fold or [np.arange(len(scores))])

    def within(self, chosen: Mask) -> "Sample":
        return replace(self, row_sets=[rows[chosen[rows]] for rows in self.row_sets])

    def pooled(self) -> "Sample":
        return replace(self, row_sets=[np.concatenate(self.row_sets)])

    @cached_property
    def people(self) -> int:
        return len(set(self.persons[np.concatenate(self.row_sets)]))

    @cached_property
    def _weighted_sets(self) -> list[tuple[Indices, Floats]]:
        return [(rows, self.weights[:, rows]) for rows in self.row_sets if len(rows)]

    def resampled(self, measure: Callable[[Indices, Floats], Resamples]) -> Resamples:
        results = [measure(rows, weights) for rows, weights in self._weighted_sets]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return {name: np.nanmean([result[name] for result in results], 0) for name in results[0]}

    def metrics(self, estimates: Floats, p_positive: Floats | None = None) -> Resamples:
        """Those that suit the scale. Without a probability, the score that a report would show decides."""
        scale, shown = self.scale, self.scale.rounded(estimates)
        probabilities = estimates if scale.is_binary else p_positive
        positive = scale.is_positive(shown) if scale.is_binary or probabilities is None else probabilities > 0.5
        ranking, truth = estimates if probabilities is None else probabilities, scale.is_positive(self.scores)

        def screening(rows: Indices, weights: Floats) -> Resamples:
            brier = (
                {} if probabilities is None else {"brier": weighted_mean((probabilities - truth)[rows] ** 2, weights)}
            )
            return statistics.screening_metrics(positive[rows], ranking[rows], truth[rows], weights) | brier

        if scale.is_binary:
            return self.resampled(screening)
        return self.agreement(estimates) | self.resampled(screening) | self.severity(scale.band_index(shown))

    def agreement(self, estimates: Floats) -> Resamples:
        return self.resampled(
            lambda rows, weights: statistics.score_metrics(estimates[rows], self.scores[rows], weights)
        )

    def severity(self, bands: NDArray[np.int64]) -> Resamples:
        true, classes = self.scale.band_index(self.scores), len(self.scale.band_names)
        return self.resampled(
            lambda rows, weights: statistics.severity_metrics(bands[rows], true[rows], classes, weights)
        )

    def slope(self, estimates: Floats) -> Resamples:
        return self.resampled(
            lambda rows, weights: {"slope": statistics.calibration_slope(estimates[rows], self.scores[rows], weights)}
        )

    def mean(self, values: Floats, is_share: bool = False) -> Measure:
        """Of the values that are not NaN."""
        known = self.within(np.isfinite(values))
        if not known.people:
            return Measure()
        means = known.resampled(lambda rows, weights: {"mean": weighted_mean(values[rows], weights)})["mean"]
        return known._measure(means, known.people if is_share else 0)

    def measures(self, resamples: Mapping[str, Floats]) -> Measures:
        positive = self.scale.is_positive(self.scores)
        trials = {"sensitivity": self.within(positive).people, "specificity": self.within(~positive).people}
        return {name: self._measure(values, trials.get(name, 0)) for name, values in resamples.items()}

    def differences(self, first: Resamples, second: Resamples) -> Measures:
        return {name: self._measure(first[name] - second[name]) for name in first if name in second}

    def _measure(self, samples: Floats, trials: int = 0) -> Measure:
        """The value on the data, and the central 95% of the resamples. `trials` are the people behind a share."""
        value, resampled = float(samples[0]), samples[1:][np.isfinite(samples[1:])]
        if not np.isfinite(value) or not len(resampled):
            return Measure()
        if self.people < FEWEST_FOR_INTERVAL:
            return Measure(value=value)
        if trials and value in (0, 1):
            # Every resample of all or none agrees. Clopper and Pearson's exact bound does not.
            bound = 0.025 ** (1 / trials)
            return Measure(value=value, low=bound if value else 0, high=1 if value else 1 - bound)
        low, high = np.percentile(resampled, [2.5, 97.5])
        return Measure(value=value, low=low, high=high) if high - low > 1e-5 else Measure(value=value)
