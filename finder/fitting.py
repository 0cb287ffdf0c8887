"""Fine-tunes low-rank changes to the encoder, and the head."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from random import Random
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from tqdm.auto import tqdm

from datasets_dsg.findings.network import JUDGED, NOTHING, VERDICTS, Head, Window, windows
from datasets_dsg.runtime.batching import runs

from .dialogues import Dialogue
from .examples import Allowed, epoch, labelled_statements

RANK = 16
FROZEN_LAYERS = 6
WARM_UP_STEPS = 60
TOKENS_PER_BATCH, BATCHES_PER_STEP = 420, 4
# Most windows of long talk hold no label. This share of them is learnt in an epoch.
PLAIN_SHARES = {"ami": 0.04, "hkcancor": 0.08, "tang": 0.08, "aci-bench": 0.06, "mts-dialog": 0.2, "primock57": 0.12}
PLAIN_SHARES |= {"thinkaloud": 0.5, "en-counselling": 0.6, "en-stories": 0.6}
PADDING = 1
# Below this, a batch is already learnt, and its gradient is not worth the time.
NEGLIGIBLE_LOSS = 3e-4
Batch = list[tuple[Window, Allowed]]


class LowRank(nn.Module):
    """A frozen layer plus a trained change of low rank (LoRA)."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.down = nn.Parameter(torch.randn(RANK, layer.in_features).to(layer.weight.device) / layer.in_features**0.5)
        self.up = nn.Parameter(self.down.new_zeros(layer.out_features, RANK))

    def forward(self, states: Tensor) -> Tensor:
        return self.layer(states) + states @ self.down.T @ self.up.T


def _examples(dialogues: Sequence[Dialogue], tokenizer: Tokenizer, random: Random) -> Iterator[tuple[Window, Allowed]]:
    for dialogue in epoch(dialogues, random):
        said, allowed = labelled_statements(dialogue.lines)
        # The windows' size varies, so that their edges fall elsewhere each time.
        read = windows(said, tokenizer, random.randint(JUDGED // 2, JUDGED))
        for window, stop in zip(read, accumulate(len(window.spans) for window in read), strict=True):
            labels = allowed[stop - len(window.spans) : stop]
            if not labels[..., NOTHING].all() or random.random() < PLAIN_SHARES.get(dialogue.source, 1):
                yield window, labels


def plan(dialogues: Sequence[Dialogue], tokenizer: Tokenizer, epochs: int) -> list[list[Batch]]:
    """Every step of a round. A batch holds windows of much the same length, so that it needs little padding."""
    random, batches = Random(0), []
    for _ in range(epochs):
        examples = sorted(_examples(dialogues, tokenizer, random), key=lambda e: (len(e[0].tokens), random.random()))
        parts = [examples[run] for run in runs([len(window.tokens) for window, _ in examples], TOKENS_PER_BATCH)]
        batches += random.sample(parts, len(parts))
    return [batches[first : first + BATCHES_PER_STEP] for first in range(0, len(batches), BATCHES_PER_STEP)]


class Learner(nn.Module):
    """`start` holds earlier weights to go on from, as `tensors` gives them."""

    def __init__(self, encoder: Any, start: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.encoder, self.head = encoder.requires_grad_(False), Head().to(encoder.device)
        # On a CPU the fused kernel's gradient is slow in bfloat16.
        encoder.set_attn_implementation("eager")
        for block in encoder.encoder.layer[FROZEN_LAYERS:]:
            for name, layer in list(block.named_modules()):
                if isinstance(layer, nn.Linear):
                    block.set_submodule(name, LowRank(layer))
        named = self.named_parameters()
        self.trained = {name.removeprefix("encoder."): tensor for name, tensor in named if tensor.requires_grad}
        with torch.no_grad():
            self.head.votes.weight.zero_()
            self.head.salience.weight.zero_()
            self.head.votes.bias.zero_()[NOTHING :: len(VERDICTS)] = 2.5
            for name, tensor in start.items():
                self.trained[name].copy_(tensor)

    def forward(self, read: Sequence[Window]) -> Tensor:
        device = self.encoder.device
        tokens = nn.utils.rnn.pad_sequence([torch.tensor(window.tokens) for window in read], True, PADDING).to(device)
        with torch.autocast(device.type, torch.bfloat16):
            states = self.encoder(input_ids=tokens, attention_mask=tokens != PADDING).last_hidden_state
        return self.head(states, read)

    def tensors(self) -> dict[str, Tensor]:
        """As `SmallFinder` loads them."""
        return {name: tensor.detach().cpu().half() for name, tensor in self.trained.items()}

    def _add_gradient(self, batch: Batch) -> float:
        read, allowed = zip(*batch, strict=True)
        forbidden = ~torch.from_numpy(np.concatenate(allowed)).to(self.encoder.device)
        loss = -self(read).masked_fill(forbidden, -1e4).logsumexp(2).sum() / TOKENS_PER_BATCH
        if loss > NEGLIGIBLE_LOSS:
            loss.backward()
        return loss.item()

    def fit(self, steps: Sequence[Sequence[Batch]], rate: float) -> None:
        optimizer = torch.optim.AdamW(self.trained.values(), rate, betas=(0.9, 0.98), fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / WARM_UP_STEPS, 1 - step / len(steps))
        )
        # A batch to each core is quicker than all cores on one batch.
        with ThreadPoolExecutor(torch.get_num_threads(), initializer=torch.set_num_threads, initargs=(1,)) as pool:
            for batches in (progress := tqdm(steps, "Training", unit="step", mininterval=20)):
                progress.set_postfix(loss=sum(pool.map(self._add_gradient, batches)), refresh=False)
                nn.utils.clip_grad_norm_(self.trained.values(), 1)
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
