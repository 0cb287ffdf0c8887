"""Trains one stage's network, to the same weights on any number of processes and across restarts.

Every process holds all rows and takes its share of each global batch. The order and the dropout are seeded
anew each epoch, so the weights, the optimiser, fp16's loss scale and the epoch are all that a checkpoint needs.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from tqdm.auto import tqdm

from datasets_dsg.runtime.store import digest
from modeling_dsg import DsgError
from modeling_dsg.losses import stage_loss
from modeling_dsg.ragged import Inputs
from modeling_dsg.scales import Scale

from ..checkpoint.examples import take
from ..recipes import Recipe
from .resuming import restore_state, save_state

SECONDS_BETWEEN_CHECKPOINTS = 5.0


def seed_from(*names: object) -> int:
    return int(digest(*names)[:15], 16)


@dataclass(frozen=True)
class Task:
    """What one network learns from: scaled inputs, each row's guiding summary, and the scores."""

    stage: str
    scale: Scale
    inputs: Inputs
    summaries: Tensor
    scores: Tensor
    # Maps the network's outputs to those that the loss is taken on.
    finish: Callable[[Tensor], Tensor]


@dataclass
class NetworkTrainer:
    accelerator: Accelerator
    recipe: Recipe
    seed: int
    # Where checkpoints go; None keeps none.
    folder: Path | None = None
    # Tells this fit's curves and checkpoints from those of other folds.
    prefix: str = ""
    progress: tqdm = field(default_factory=lambda: tqdm(disable=True))

    def train(self, network: nn.Module, task: Task, name: str) -> None:
        name = f"{self.prefix}{name}"
        optimizer = torch.optim.AdamW(network.parameters(), weight_decay=self.recipe.weight_decay, fused=True)
        path = self.folder and self.folder / f"{name.replace('/', '-')}.safetensors"
        scaler = self.accelerator.scaler
        first_epoch = restore_state(path, network, optimizer, scaler) if path else 0
        self.progress.update(first_epoch)
        # Accelerate adds mixed precision by patching the module, so it gets a wrapper that can be thrown away.
        prepared, optimizer = self.accelerator.prepare(_Wrapper(network).train(), optimizer)
        saved = time.monotonic()
        for epoch in range(first_epoch, self.recipe.epochs):
            for group in optimizer.param_groups:
                group["lr"] = rate = self.recipe.rate_at(epoch)
            loss = self._epoch(prepared, optimizer, task, seed_from(self.seed, name, epoch))
            self.accelerator.log({f"{name}/loss": loss, f"{name}/learning_rate": rate}, step=epoch)
            self.progress.update()
            is_last = epoch + 1 == self.recipe.epochs
            is_due = is_last or time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS
            if path and is_due and self.accelerator.is_main_process:
                save_state(path, network, None if is_last else optimizer, scaler, epoch + 1)
                saved = time.monotonic()
        network.eval().zero_grad()
        # The public `free_memory` also collects garbage, which takes longer than training a small network.
        self.accelerator._models.clear()
        self.accelerator._optimizers.clear()

    def _epoch(self, network: nn.Module, optimizer: torch.optim.Optimizer, task: Task, seed: int) -> float:
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        order = torch.randperm(len(task.scores), generator=torch.Generator().manual_seed(seed))
        torch.manual_seed(seed + rank + 1)
        losses = []
        for batch in order.split(self.recipe.batch_size):
            own = torch.arange(len(batch))[rank::processes]
            # A process left without a row still has to take part in the backward pass.
            rows = (batch[own] if len(own) else batch[:1]).tolist()
            outputs = task.finish(network(task, rows))[: len(own)]
            # CCC is a statistic of the whole batch: fill in the other processes' rows as constants.
            whole = outputs.new_zeros(len(batch), outputs.shape[1]).index_put((own,), outputs)
            if processes > 1:
                whole = whole + (self.accelerator.reduce(whole.detach(), "sum") - whole.detach())
            loss = stage_loss(task.stage, whole, task.scores[batch], task.scale)
            optimizer.zero_grad()
            # The processes' gradients are averaged, and each holds only its own rows' part.
            self.accelerator.backward(loss * processes)
            optimizer.step()
            losses.append(loss.detach())
        mean = torch.stack(losses).mean()
        if not mean.isfinite():
            raise DsgError(
                f"The {task.stage} network's loss is not a number. Set DSG_PRECISION=no to train in full precision."
            )
        return float(mean)


class _Wrapper(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, task: Task, rows: list[int]) -> Tensor:
        """`rows` is no tensor, because DistributedDataParallel would move one to the GPU."""
        return self.network(take(task.inputs, rows), task.summaries[rows])[0]
