"""Turns summarised dataset rows into the model's inputs."""

import copy
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import torch
from huggingface_hub import snapshot_download
from torch import Tensor
from transformers import BatchFeature, ProcessorMixin

from .configuration_dsg import FINDING_FEATURES, RATING_OUTCOMES, SUMMARY_COLUMNS
from .embedding import FOLDER_REVISION, MODEL_FILES, Embedder, Pretrained, folder_revision
from .errors import DsgError
from .inputs import Inputs, Padded, Ragged
from .scales import ITEMS

Row = Mapping[str, Any]
PROCESSOR_FILE = "processor_config.json"
FRAME_POOLING = "mean and standard deviation over each turn"


def summary_differences(made: Mapping[str, Any], expected: Mapping[str, Any]) -> list[str]:
    """How two `summarized_by` records differ. The context and the precision are each machine's choice."""
    settings = sorted((made["llm"].keys() | expected["llm"].keys()) - {"context", "precision"})
    pairs = [(f"LLM {name}", made["llm"].get(name), expected["llm"].get(name)) for name in settings]
    pairs.append(("questions shown", made["questions"], expected["questions"]))
    differences = [f"{name} {ours} instead of {theirs}" for name, ours, theirs in pairs if ours != theirs]
    return differences + ["other prompts"] * (made["prompts"] != expected["prompts"])


class DsgProcessor(ProcessorMixin):
    """Knows how a checkpoint's inputs were made, and refuses rows that were made otherwise.

    Args:
        embedder: The embedder's `name`, `revision` and `pooling`, and its `precision` if that was not float32.
        feature_names: For audio and video, the pooled features in the model's order.
        summarized_by: The LLM, its settings and the prompts, as in the dataset column of that name.
        impression_size: The width of the LLM's impression; 0 for a server, which gives none.
        found_by: What made the findings, as in the dataset column. Findings made otherwise count as missing.
    """

    # `Trainer` asks every processor for a tokenizer's special tokens, and the model reads no tokens.
    tokenizer = SimpleNamespace(bos_token_id=None, eos_token_id=None, pad_token_id=None)
    # By the `precision` that a checkpoint records. The installed package adds int8, in which release 0.2 embedded.
    embedders: ClassVar[dict[str, Callable[[Pretrained], Embedder]]] = {}

    def __init__(
        self,
        embedder: dict[str, str],
        feature_names: dict[str, list[str]],
        summarized_by: dict[str, Any],
        impression_size: int = 0,
        frame_pooling: str = FRAME_POOLING,
        found_by: str | None = None,
    ) -> None:
        super().__init__()
        self.embedder = embedder
        self.feature_names = feature_names
        self.summarized_by = summarized_by
        self.impression_size = impression_size
        self.frame_pooling = frame_pooling
        self.found_by = found_by
        self._embedder: Embedder | None = None

    def to_dict(self) -> dict[str, Any]:
        """The settings alone. The inherited method would first copy the embedder's weights."""
        settings = copy.copy(self)
        settings._embedder = None
        return ProcessorMixin.to_dict(settings)

    def push_to_hub(self, repo_id: str, *, private: bool | None = True, **options: Any) -> str:
        """A new repository is private unless `private=False`, as for the model."""
        return super().push_to_hub(repo_id, private=private, **options)

    def load_embedder(self, location: str | None = None) -> Embedder:
        """`location` is needed only if the checkpoint was made with an embedder in a local folder."""
        if self._embedder and not location:
            return self._embedder
        name, revision = self.embedder_address(location)
        if (folder := Path(name).expanduser()).is_dir():
            source = Pretrained(folder.resolve().name, folder_revision(folder), folder)
        else:
            folder = Path(
                snapshot_download(
                    name, revision=revision, allow_patterns=MODEL_FILES, ignore_patterns="*/*.safetensors"
                )
            )
            source = Pretrained(name, folder.name, folder)
        return self.use_embedder(self.embedders.get(self.embedder.get("precision", ""), Embedder)(source))

    def embedder_address(self, location: str | None = None) -> tuple[str, str | None]:
        """The name and revision under which to look for the embedder."""
        name, revision = self.embedder["name"], self.embedder["revision"]
        if revision.startswith(FOLDER_REVISION) and not location:
            raise DsgError(f"The model's embedder, {name}, was a local folder. Name it with --embedder.")
        return location or name, revision if location in (None, name) else None

    def use_embedder(self, embedder: Embedder) -> Embedder:
        """Embed with this from now on, if it is the model that the checkpoint was trained with."""
        name, revision, source = self.embedder["name"], self.embedder["revision"], embedder.source
        if source.revision != revision:
            raise DsgError(
                f"The model was trained with the embedder {name} ({revision}), not {source.name} "
                f"({source.revision}). Use that one."
            )
        if embedder.pooling != self.embedder.get("pooling", embedder.pooling):
            raise DsgError(
                f"The model was trained with {self.embedder['pooling']} pooling, but this copy of {name} has "
                f"{embedder.pooling} pooling. Name a whole copy with --embedder."
            )
        self._embedder = embedder
        return embedder

    def __call__(self, rows: Row | Iterable[Row], return_tensors: str = "pt") -> BatchFeature:  # type: ignore[override]
        """Take one row, a list of rows, a `Dataset` or a slice of one, and return a padded batch."""
        batch = {}
        for name, values in vars(self.encode(_as_rows(rows))).items():
            if values.size:
                batch[name], batch[f"{name}_mask"] = values.padded()
        return BatchFeature(batch, tensor_type=return_tensors)

    def collate(self, rows: Iterable[Row]) -> BatchFeature:
        """A `data_collator` for `Trainer`: the padded batch, with the rows' scores as `labels`."""
        rows = _as_rows(rows)
        if any("score" not in row for row in rows):
            raise DsgError("These rows have lost columns. Pass remove_unused_columns=False to TrainingArguments.")
        if any(row["score"] is None for row in rows):
            raise DsgError('Some rows have no score. Drop them: dataset.filter(lambda row: row["score"] is not None)')
        return BatchFeature({**self(rows), "labels": torch.tensor([float(row["score"]) for row in rows])})

    def encode(self, rows: Sequence[Row]) -> Inputs:
        """The same without padding, so that one long interview costs the others nothing."""
        self._check_summaries(rows)
        summaries = [row[column] for row in rows for column in SUMMARY_COLUMNS]
        turns = [turn for row in rows for turn in row["text"]]
        vectors = torch.from_numpy(self.load_embedder()([*turns, *filter(None, summaries)]))

        given = torch.tensor([bool(summary) for summary in summaries]).view(len(rows), -1)
        embedded = vectors.new_zeros(*given.shape, vectors.shape[1])
        embedded[given] = vectors[len(turns) :]
        batch: dict[str, Padded | Ragged] = {"summaries": Padded(embedded, given)}
        ratings = [row["item_probabilities"] for row in rows]
        batch["ratings"] = _stacked(ratings, max(map(len, ratings)) or len(ITEMS), RATING_OUTCOMES)
        if self.impression_size:
            impressions = [row["impression"] for row in rows]
            batch["impression"] = _stacked(impressions, 1, self.impression_size)
        if self.found_by:
            found = [_finding_features(row) if row.get("found_by") == self.found_by else [] for row in rows]
            batch["findings"] = _stacked(found, 1, FINDING_FEATURES * len(ITEMS))
        batch["text"] = Ragged(vectors[: len(turns)].split([len(row["text"]) for row in rows]))
        for name in filter(self.feature_names.get, self.feature_names):
            batch[name] = Ragged([self.select_features(row, name) for row in rows])
        return Inputs.of(batch)

    def _check_summaries(self, rows: Sequence[Row]) -> None:
        for record in {row.get("summarized_by") for row in rows}:
            if not record:
                raise DsgError("These rows have no summaries. Run dsg summarize on the dataset first.")
            if differences := summary_differences(json.loads(record), self.summarized_by):
                raise DsgError(
                    f"These summaries were not made as the model's were: {'; '.join(differences)}. "
                    "Summarise all rows in the same way, with: dsg summarize DATA --like MODEL"
                )

    def select_features(self, row: Row, modality: str) -> Tensor:
        wanted = self.feature_names[modality]
        if row.get(modality) is None or not len(row[modality]):
            return torch.zeros(0, len(wanted))
        columns = {name.casefold(): column for column, name in enumerate(row[f"{modality}_names"])}
        if missing := [name for name in wanted if name.casefold() not in columns]:
            raise DsgError(
                f"{row.get('id', 'This interview')}: the {modality} features lack {len(missing)} of the model's "
                f"{len(wanted)}, such as {', '.join(missing[:4])}. Extract the same features, "
                f"or pass --{modality} none."
            )
        values = np.asarray(row[modality], np.float32)
        return torch.from_numpy(values[:, [columns[name.casefold()] for name in wanted]])


def _finding_features(row: Row) -> list[float]:
    counts = Counter(
        (found["item"], found["status"] if found["time"] == "now" else "past") for found in row["findings"]
    )
    features = []
    for item, probability in zip(ITEMS, row["item_chances"], strict=True):
        features.append(math.log((probability + 1e-3) / (1 - probability + 1e-3)))
        features += [math.log1p(counts[item, kind]) for kind in ("reported", "denied", "past")]
    return features


def _stacked(cells: Sequence[Sequence[Any]], steps: int, size: int) -> Padded:
    """A row whose cell is empty is masked."""
    given = torch.tensor([len(cell) > 0 for cell in cells])
    values = torch.zeros(len(cells), steps, size)
    filled = np.array([[*cell] for cell in cells if len(cell)], np.float32)
    values[given] = torch.from_numpy(filled).view(-1, steps, size)
    return Padded(values, given[:, None].repeat(1, steps))


def _as_rows(rows: Row | Iterable[Row]) -> list[Row]:
    if not isinstance(rows, Mapping):
        return list(rows)
    if isinstance(rows["text"][0], str):
        return [rows]
    return [{name: values[index] for name, values in rows.items()} for index in range(len(rows["text"]))]
