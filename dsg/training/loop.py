"""Trains one stage's network, to the same weights on any number of processes and across restarts.

Every process holds all rows and takes its share of each global batch. The order and the dropout are seeded
anew each epoch, so the weights, the optimiser, fp16's loss scale and the epoch are all that a checkpoint needs.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from datasets_dsg.outputs import private_file
from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgError, DsgModel
from modeling_dsg.inputs import Inputs, Selection
from modeling_dsg.losses import stage_loss

from ..recipes import Recipe
from .curves import Curves

SECONDS_BETWEEN_CHECKPOINTS = 5.0


class Diverged(DsgError):
    """A network's loss stopped being a number."""


def seed_from(*names: object) -> int:
    return int(digest(*names)[:15], 16)


@dataclass(frozen=True)
class Rows:
    """What a network learns from, or is validated on."""

    inputs: Inputs
    scores: Tensor
    # Picks each row's severity summary.
    screened_positive: Tensor

    def __len__(self) -> int:
        return len(self.scores)

    def select(self, chosen: Selection) -> "Rows":
        return Rows(self.inputs.select(chosen), self.scores[chosen], self.screened_positive[chosen])

    def batches(self, size: int = 32) -> Iterable["Rows"]:
        return (self.select(slice(start, start + size)) for start in range(0, len(self), size))


def stage_outputs(model: nn.Module, stage: str, rows: Rows) -> Tensor:
    """(rows, outputs): the logits or the score that a model of one stage gives."""
    output = model(**vars(rows.inputs), screened_positive=rows.screened_positive)
    return output["network_score"][:, None] if stage == "score" else output[f"{stage}_logits"]


@torch.no_grad()
def predict(model: DsgModel, rows: Rows) -> Tensor:
    return torch.cat([stage_outputs(model.eval(), model.config.stages[0], batch) for batch in rows.batches()])


@dataclass
class NetworkTrainer:
    curves: Curves
    recipe: Recipe
    seed: int
    # Where checkpoints go; None keeps none.
    folder: Path | None = None
    # Tells this fit's curves and checkpoints from those of other folds.
    prefix: str = ""
    # Tells an experiment's curves apart. Unlike the prefix, it seeds nothing.
    label: str = ""

    @property
    def accelerator(self) -> Accelerator:
        return self.curves.accelerator

    def train(self, model: DsgModel, rows: Rows, name: str, validation: Rows | None = None) -> list[float]:
        """Train a `DsgModel.part`. Returns the loss on `validation` after each epoch that had still to run."""
        name, (stage,) = f"{self.prefix}{name}", model.config.stages
        optimizer = torch.optim.AdamW(model.parameters(), weight_decay=self.recipe.weight_decay, fused=True)
        path = self.folder and self.folder / f"{name.replace('/', '-')}.safetensors"
        scaler = self.accelerator.scaler
        first_epoch = restore_state(path, model.members, optimizer, scaler) if path else 0
        self.curves.skip(first_epoch)
        prepared, optimizer = self.accelerator.prepare(model, optimizer)
        saved, validation_losses = time.monotonic(), []
        for epoch in range(first_epoch, self.recipe.epochs):
            for group in optimizer.param_groups:
                group["lr"] = rate = self.recipe.rate_at(epoch)
            loss = self._epoch(prepared.train(), model, optimizer, rows, seed_from(self.seed, name, epoch))
            values = {"loss": loss, "learning_rate": rate}
            if validation:
                validation_loss = stage_loss(stage, predict(model, validation), validation.scores, model.scale)
                validation_losses.append(values.setdefault("validation_loss", float(validation_loss)))
            self.curves.add(self.label + name, epoch, values)
            is_last = epoch + 1 == self.recipe.epochs
            is_due = is_last or time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS
            if path and is_due and self.accelerator.is_main_process:
                save_state(path, model.members, None if is_last else optimizer, scaler, epoch + 1)
                saved = time.monotonic()
        model.eval().zero_grad()
        # The public `free_memory` also collects garbage, which takes longer than training a small network.
        self.accelerator._models.clear()
        self.accelerator._optimizers.clear()
        return validation_losses

    def _epoch(self, prepared: nn.Module, model: DsgModel, optimizer: Optimizer, rows: Rows, seed: int) -> float:
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))
        torch.manual_seed(seed + rank + 1)
        stage, losses = model.config.stages[0], []
        for batch in order.split(self.recipe.batch_size):
            share = torch.arange(len(batch))[rank::processes]
            # A process left without a row still has to take part in the backward pass.
            chosen = (batch[share] if len(share) else batch[:1]).tolist()
            outputs = stage_outputs(prepared, stage, rows.select(chosen))[: len(share)]
            # CCC is a statistic of the whole batch: fill in the other processes' rows as constants.
            whole = outputs.new_zeros(len(batch), outputs.shape[1]).index_put((share,), outputs)
            if processes > 1:
                whole = whole + (self.accelerator.reduce(whole.detach(), "sum") - whole.detach())
            loss = stage_loss(stage, whole, rows.scores[batch], model.scale)
            optimizer.zero_grad()
            # The processes' gradients are averaged, and each holds only the part of its share.
            self.accelerator.backward(loss * processes)
            optimizer.step()
            losses.append(loss.detach())
        mean = torch.stack(losses).mean()
        if not mean.isfinite():
            raise Diverged(
                f"The {stage} network's loss is not a number. Lower --learning-rate, or set DSG_PRECISION=no to "
                "train in full precision. A network of yours must also cope with an input that has no steps."
            )
        return float(mean)


def save_state(
    path: Path, network: nn.Module, optimizer: Optimizer | None, scaler: GradScaler | None, epoch: int
) -> None:
    tensors = {f"weights/{key}": value for key, value in network.state_dict().items()}
    for index, state in (optimizer.state_dict()["state"] if optimizer else {}).items():
        tensors |= {f"{index}/{key}": value for key, value in state.items()}
    tensors |= {f"scaler/{key}": torch.tensor(value) for key, value in (scaler.state_dict() if scaler else {}).items()}
    with private_file(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors | {"progress/epoch": torch.tensor(epoch)}))


def restore_state(path: Path, network: nn.Module, optimizer: Optimizer, scaler: GradScaler | None) -> int:
    """Returns the epoch to go on from, which is 0 where the file is missing or damaged."""
    try:
        # Read, not mapped: Windows cannot replace a file that is mapped.
        tensors = safetensors.torch.load(path.read_bytes())
    except (FileNotFoundError, safetensors.SafetensorError):
        return 0
    groups: dict[str, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        group, _, part = key.partition("/")
        groups.setdefault(group, {})[part] = value
    network.load_state_dict(groups.pop("weights"))
    epoch, loss_scale = int(groups.pop("progress")["epoch"]), groups.pop("scaler", None)
    if scaler and loss_scale:
        scaler.load_state_dict({key: value.item() for key, value in loss_scale.items()})
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {int(i): state for i, state in groups.items()}})
    return epoch
