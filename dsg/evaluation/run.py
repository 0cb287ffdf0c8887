"""`dsg evaluate`: predictions, metrics and plots for a model on a dataset."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from datasets_dsg.evidence import check_self_harm
from datasets_dsg.private_files import write_private
from modeling_dsg import DsgError
from modeling_dsg.scales import BAND_NAMES, band_index, get_scale, whole_points

from ..checkpoint.baselines import BASELINE_TITLES
from ..checkpoint.corpus import Corpus, Row
from ..checkpoint.examples import Examples
from ..checkpoint.folder import Checkpoint, fold_folder, locate, predict
from ..spreadsheet import write_csv
from ..training.partition import has_official_folds
from ..training.recipes import TrainOptions
from ..training.run import Training, check_replaceable
from .results import measure
from .unseen import check_unseen, is_same_source

METRICS_FORMAT = 1


@dataclass(frozen=True)
class Trial:
    """Rows, and a model that was trained without them."""

    checkpoint: Checkpoint
    rows: list[Row]
    fold: int | None = None


class Evaluation:
    def __init__(
        self,
        model: str | Path,
        data: str | Path,
        split: str | None = None,
        cv: int | None = None,
        embedder: str | None = None,
    ) -> None:
        if split and cv:
            raise DsgError("--split and --cv each choose the rows to test. Pass only one.")
        self.folder, self.corpus, self.embedder = locate(model), Corpus.read(data), embedder
        self.checkpoint = Checkpoint.load(self.folder, embedder)
        manifest, training, rows = self.corpus.manifest, self.checkpoint.training, self.corpus.rows
        self.scale = get_scale(manifest.scale)
        if self.checkpoint.model.scale != self.scale:
            raise DsgError(
                f"The model estimates {self.checkpoint.model.scale.title}, but {data} has {self.scale.title}."
            )
        if training["simulated"] and not manifest.simulated:
            raise DsgError(f"{model} was trained on simulated data, and gives no score for the real people of {data}.")
        self.is_own_data = is_same_source(training, manifest)
        self.cross_validation = None
        if cv or (training["folds"] and not split):
            settings = training["settings"]
            options = TrainOptions(
                "",
                training["recipe"],
                training["seed"],
                cv or training["cv"],
                settings["epochs"],
                settings["architecture"],
            )
            self.cross_validation = self._cross_validation(options, required=bool(cv))
        self.split = split or ("train" if has_official_folds(rows) else "test")

    def _cross_validation(self, options: TrainOptions, required: bool) -> Training | None:
        labelled = any(row["score"] is not None and row["split"] != "test" for row in self.corpus.rows)
        training = Training(self.corpus, options, self.checkpoint.processor) if required or labelled else None
        if required or (training and training.is_done(self.folder)):
            return training
        if self.is_own_data:
            raise DsgError("The dataset has changed since this model's folds were trained. Train it again.")
        return None

    def trials(self, out: Path) -> Iterator[Trial]:
        rows = self.corpus.rows
        if training := self.cross_validation:
            folder = self.folder
            if not training.is_done(folder) or not fold_folder(folder, 1).is_dir():
                folder = out / "cross-validation"
                if not training.is_done(folder):
                    check_replaceable(folder, overwrite=True)
                    training.run(folder)
            by_id = {row["id"]: row for row in rows}
            for fold, tested in enumerate(training.partition.folds, 1):
                own = [by_id[row["id"]] for row, chosen in zip(training.partition.rows, tested, strict=True) if chosen]
                # An unlabelled visit goes to the model that never saw its person.
                people = {row["person"] for row in own}
                own += [row for row in rows if row["score"] is None and row["person"] in people]
                yield Trial(Checkpoint.load(fold_folder(folder, fold), self.embedder), own, fold)
            trained = {row["person"] for row in training.partition.rows}
            rest = [row for row in rows if row["score"] is None and row["person"] not in trained]
        else:
            tested_rows = [row for row in rows if row["split"] == self.split]
            if not tested_rows:
                splits = ", ".join(self.corpus.manifest.splits)
                raise DsgError(f"The dataset has no {self.split} split, only {splits}. Use --split, or --cv 5.")
            check_unseen(self.checkpoint.training, self.corpus.manifest, tested_rows, self.split)
            # Unlabelled test rows stay untouched while another split is used for development.
            rest = tested_rows + [
                row for row in rows if row["score"] is None and row["split"] not in (self.split, "test")
            ]
        if rest:
            yield Trial(self.checkpoint, rest)

    def run(self, out: Path) -> dict[str, Any]:
        """Write predictions.csv, metrics.json and the plots, and return the metrics."""
        predictions = [prediction for trial in self.trials(out) for prediction in self._predict(trial)]
        labelled = [row for row in predictions if row["score"] is not None]
        manifest, processor = self.corpus.manifest, self.checkpoint.processor
        official = bool(self.cross_validation) and has_official_folds(self.corpus.rows)
        folds = len({row["fold"] for row in labelled})
        tested_on = f"{folds}-fold cross-validation" if self.cross_validation else f"the {self.split} split"
        results = {
            "format_version": METRICS_FORMAT,
            "simulated": manifest.simulated,
            "corpus": manifest.corpus,
            "scale": manifest.scale,
            "tested_on": f"the mean of {folds} official folds" if official else tested_on,
            "llm": processor.summarized_by["llm"]["name"],
            "embedder": processor.embedder["name"],
            "left_out": {"unlabelled": len(predictions) - len(labelled), "excluded": len(manifest.excluded)},
            "masked_summaries": sum(row["masked_summaries"] for row in labelled),
            "people": 0,
        }
        write_csv(out / "predictions.csv", [_csv_row(row, manifest.simulated) for row in predictions])
        if labelled:
            from .plots import write_plots  # Matplotlib is slow to import, and only needed here.

            results |= measure(labelled, official, self.checkpoint.training["seed"])
            write_plots(labelled, results, self.scale, out)
        write_private(out / "metrics.json", json.dumps(results, indent=1, allow_nan=False))
        return results

    def _predict(self, trial: Trial) -> Iterator[dict[str, Any]]:
        examples = Examples.encode(trial.rows, trial.checkpoint.processor)
        columns = predict(trial.checkpoint.model, examples.inputs)
        columns |= trial.checkpoint.baselines.predict(examples, self.scale.max_score)
        for index, row in enumerate(tqdm(trial.rows, "Checking for self-harm", unit="interview", delay=2)):
            yield (
                {name: row[name] for name in ("id", "person", "split", "gender", "score")}
                | {name: values[index] for name, values in columns.items()}
                | {"fold": trial.fold, "masked_summaries": bool(row["summary_problem"])}
                | {"self_harm": check_self_harm(row["text"], row["questions"]).status}
            )


def _csv_row(row: dict[str, Any], simulated: bool) -> dict[str, Any]:
    cells = {name: row[name] for name in ("id", "split", "score", "prediction", "low", "high", "self_harm")}
    cells |= {"band": BAND_NAMES[band_index(whole_points(row["prediction"]))], "p_positive": row.get("screening")}
    cells |= {f"p_{name.replace(' ', '_')}": p for name, p in zip(BAND_NAMES, row.get("severity", ()), strict=False)}
    cells |= {f"baseline_{name}": row[name] for name in BASELINE_TITLES}
    return (
        cells
        | {name: row[name] for name in ("person", "fold", "gender", "masked_summaries")}
        | {"simulated": simulated}
    )
