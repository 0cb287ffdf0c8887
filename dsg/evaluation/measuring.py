"""From labelled predictions to the figures of `Results`."""

from collections.abc import Sequence

import numpy as np

from modeling_dsg.scales import Scale

from . import statistics
from .predicted import Predicted, column, visit_pairs
from .results import BandErrors, CalibrationGroup, Change, Measures, Performance, Results
from .sample import Sample
from .statistics import Floats

CALIBRATION_GROUP_SIZE = 15
MOST_CALIBRATION_GROUPS = 10


class Measurement:
    """Args: average_folds: Give the mean of the folds' metrics, as a corpus with official folds asks."""

    def __init__(self, labelled: Sequence[Predicted], scale: Scale, seed: int, average_folds: bool = False) -> None:
        self.labelled, self.scale, self.seed = labelled, scale, seed
        self.predictions = [prediction.prediction for prediction in labelled]
        persons, scores = [row.interview.person for row in labelled], column(row.interview.score for row in labelled)
        self.sample = Sample.of(scale, persons, list(scores), seed, [row.fold for row in labelled if average_folds])
        self.estimates = column(prediction.score for prediction in self.predictions)
        probabilities = (
            self.estimates if scale.is_binary else column(prediction.p_positive for prediction in self.predictions)
        )
        self.p_positive = probabilities if np.isfinite(probabilities).all() else None

        low = column(None if row.sized_the_interval else row.prediction.low for row in labelled)
        high = column(prediction.high for prediction in self.predictions)
        self.widths = high - low
        self.covered = np.where(np.isnan(low), np.nan, (low <= scores) & (scores <= high))

    def added_to(self, results: Results) -> Results:
        genders = np.array([row.interview.gender or "" for row in self.labelled])
        true_bands, names = self.scale.band_index(self.sample.scores), self.scale.band_names
        bands = self.scale.band_index(self.scale.rounded(self.estimates))
        by_band = {name: self.sample.within(true_bands == band) for band, name in enumerate(names)}
        figures = dict(self._performance(self.sample)) | {
            "severity_stage": self._severity_stage(),
            "by_gender": {
                gender: self._performance(self.sample.within(genders == gender))
                for gender in sorted(set(genders.tolist()) - {""})
            },
            "by_band": {
                name: BandErrors(people=band.people, **self._errors(band))
                for name, band in by_band.items()
                if band.people and not self.scale.is_binary
            },
            "confusion": statistics.confusion(true_bands, bands, len(names), self.sample.weights[:1])[0].tolist(),
            "calibration": self._calibration(),
            "change": self._change(),
        }
        return Results.model_validate(dict(results) | figures)

    def _errors(self, sample: Sample) -> Measures:
        """Bias is the estimate minus the measured score."""
        return {
            "bias": sample.mean(self.estimates - sample.scores),
            "coverage": sample.mean(self.covered, is_share=True),
            "width": sample.mean(self.widths),
        }

    def _performance(self, sample: Sample) -> Performance:
        model, first = sample.metrics(self.estimates, self.p_positive), self.predictions[0]
        baselines = {
            name: column(prediction.baselines[name] for prediction in self.predictions) for name in first.baselines
        }
        parts = {name: column(prediction.parts[name] for prediction in self.predictions) for name in first.parts}
        others = {name: sample.metrics(estimates) for name, estimates in (baselines | parts).items()}
        errors = self._errors(sample)
        more = (
            {"bias": errors["bias"]} if self.scale.is_binary else errors | sample.measures(sample.slope(self.estimates))
        )
        return Performance(
            people=sample.people,
            metrics=sample.measures(model) | more,
            baselines={name: sample.measures(others[name]) for name in baselines},
            parts={name: sample.measures(others[name]) for name in parts},
            differences={name: sample.differences(model, other) for name, other in others.items()},
        )

    def _severity_stage(self) -> Measures:
        probabilities = [
            list(prediction.band_probabilities.values())
            for prediction in self.predictions
            if prediction.band_probabilities
        ]
        return self.sample.measures(self.sample.severity(np.argmax(probabilities, 1))) if probabilities else {}

    def _calibration(self) -> dict[str, list[CalibrationGroup]]:
        groups, scores = {}, self.sample.scores
        if not self.scale.is_binary:
            groups["score"] = self._grouped(self.estimates, scores, is_share=False)
        if self.p_positive is not None:
            groups["screening"] = self._grouped(
                self.p_positive, self.scale.is_positive(scores).astype(float), is_share=True
            )
        return groups

    def _grouped(self, predicted: Floats, observed: Floats, is_share: bool) -> list[CalibrationGroup]:
        """By quantiles of the prediction, with all folds pooled."""
        count = min(max(len(predicted) // CALIBRATION_GROUP_SIZE, 2), MOST_CALIBRATION_GROUPS)
        group = np.digitize(predicted, np.quantile(predicted, np.arange(1, count) / count))
        return [
            CalibrationGroup(
                interviews=rows.sum(),
                predicted=predicted[rows].mean(),
                observed=self.sample.pooled().within(rows).mean(observed, is_share),
            )
            for rows in (group == index for index in np.unique(group))
        ]

    def _change(self) -> Change | None:
        if not (pairs := visit_pairs(self.labelled)):
            return None
        estimated, measured = column(pair.estimated for pair in pairs), column(pair.measured for pair in pairs)
        sample = Sample.of(self.scale, [pair.later.interview.person for pair in pairs], list(measured), self.seed)
        model, unchanged = sample.agreement(estimated), sample.agreement(np.zeros(len(pairs)))
        margin = column(
            None if pair.later.sized_the_interval else pair.later.checkpoint.record.error_of_change for pair in pairs
        )
        is_real, is_within = np.abs(estimated) > margin, np.abs(estimated - measured) <= margin
        metrics = sample.measures(model | sample.slope(estimated) | {"mae_of_no_change": unchanged["mae"]}) | {
            "mae_minus_no_change": sample.differences(model, unchanged)["mae"],
            "error_of_change": sample.mean(margin),
            "coverage": sample.mean(np.where(np.isnan(margin), np.nan, is_within), is_share=True),
            "same_direction": sample.mean(np.where(is_real, estimated * measured > 0, np.nan), is_share=True),
        }
        called_real = int(is_real.sum()) if np.isfinite(margin).any() else None
        return Change(people=sample.people, pairs=len(pairs), called_real=called_real, metrics=metrics)
