"""Fine-tunes the encoder and the head: on the dialogues, then on the human-labelled posts, and last on drills."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from random import Random

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm.auto import tqdm

from ...runtime.devices import best_dtype
from ...runtime.encoders import PaddedEncoder
from ..network import SELF_HARM, URGENT, Head, Layout, encode, flag_odds
from ..small import load_encoder
from ..statements import Statement
from .dialogues import Dialogue, chained, varied
from .human_labels import Post, with_question

RANK = 16
FROZEN_LAYERS = 3
STATEMENTS_PER_BATCH = 32
DIALOGUE_EPOCHS = 3
POST_EPOCHS = {"en": 2, "zh": 3}
POSTS_PER_BATCH = 20
# Dialogues stay in every batch, or what only they teach would be lost.
STATEMENTS_BESIDE_POSTS = 26
DRILL_EPOCHS = 2
DRILLS_PER_BATCH = 16
POSTS_BESIDE_DRILLS = 6
# One post counts as much as this many of the dialogues' statements.
POST_WEIGHT = 2.0
URGENCY_WEIGHT = 0.3
# For the encoder's changes, the head, and the weights of single words.
DIALOGUE_RATES = (6e-4, 1e-3, 0.0)
POST_RATES = (4e-4, 1e-4, 1.5)
DRILL_RATES = (3e-4, 2e-4, 0.0)
Batch = tuple[list[Dialogue], list[Post]]


class LowRank(nn.Module):
    """A frozen layer plus a trained change of low rank (LoRA)."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.down = nn.Parameter(torch.randn(RANK, layer.in_features).to(layer.weight.device) / layer.in_features**0.5)
        self.up = nn.Parameter(self.down.new_zeros(layer.out_features, RANK))

    def forward(self, states: Tensor) -> Tensor:
        return self.layer(states) + states @ self.down.T.to(states.dtype) @ self.up.T.to(states.dtype)


def _dialogue_batches(dialogues: Sequence[Dialogue], size: int, random: Random) -> Iterator[list[Dialogue]]:
    """One epoch. Lone sentences without item labels are many and easy, so it takes a part of them."""
    chosen = [own for own in dialogues if own.has_item_labels or random.random() < 1 / DIALOGUE_EPOCHS]
    waiting = [varied(own, random) for own in random.sample(chosen, len(chosen))]
    batch: list[Dialogue] = []
    while waiting:
        batch.append(waiting.pop())
        if waiting and random.random() < 0.4:
            batch[-1] = chained(batch[-1], waiting.pop())
        if sum(len(own.statements) for own in batch) >= size:
            yield batch
            batch = []


def _post_loss(post: Post, log_chances: Tensor) -> Tensor:
    urgent = log_chances[:, SELF_HARM, URGENT] - log_chances[:, SELF_HARM, :URGENT].logsumexp(1)
    loss = binary_cross_entropy_with_logits(flag_odds(log_chances).logsumexp(0), torch.tensor(float(post.mention)))
    if post.urgent is None:
        return loss
    target = torch.tensor(float(post.urgent))
    return loss + URGENCY_WEIGHT * binary_cross_entropy_with_logits(urgent.logsumexp(0), target)


class Learner:
    def __init__(self) -> None:
        torch.manual_seed(0)
        model, self.tokenizer = load_encoder(best_dtype(half_on_cpu=True))
        self.encoder = PaddedEncoder(model)
        for name, layer in list(model.named_modules()):
            if isinstance(layer, nn.Linear) and int(name.split(".")[2]) >= FROZEN_LAYERS and "key" not in name:
                model.set_submodule(name, LowRank(layer))
        self.head = Head()
        self.changes = {name: own for name, own in model.named_parameters() if own.requires_grad}

    def _state(self) -> dict[str, Tensor]:
        return self.changes | {f"head.{name}": own for name, own in self.head.state_dict().items()}

    def tensors(self) -> dict[str, Tensor]:
        """As `SmallFinder` loads them."""
        return {name: own.detach().cpu().half() for name, own in self._state().items()}

    @torch.no_grad()
    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for name, own in self._state().items():
            own.copy_(tensors[name])

    def read(self, dialogues: Sequence[Sequence[Statement]]) -> Sequence[Tensor]:
        layout = Layout.of(dialogues)
        return self.head(encode(self.encoder, self.tokenizer, layout.texts), layout).split(list(map(len, dialogues)))

    def learn_dialogues(self, dialogues: Sequence[Dialogue]) -> None:
        random = Random(0)
        sample = Layout.of([own.statements for own in random.sample(dialogues, 400)]).texts
        with torch.no_grad():
            vectors = encode(self.encoder, self.tokenizer, sample)
            self.head.centre.copy_(vectors.mean(0))
            self.head.spread.copy_((vectors - self.head.centre).std())
        epochs = (_dialogue_batches(dialogues, STATEMENTS_PER_BATCH, random) for _ in range(DIALOGUE_EPOCHS))
        self._descend([(batch, []) for epoch in epochs for batch in epoch], DIALOGUE_RATES)

    def learn_posts(self, posts: Sequence[Post], dialogues: Sequence[Dialogue]) -> None:
        random = Random(1)
        repeated = [own for own in posts for _ in range(POST_EPOCHS[own.language])]
        order = [with_question(own, random) for own in random.sample(repeated, len(repeated))]
        starts = range(0, len(order), POSTS_PER_BATCH)
        beside = (batch for _ in count() for batch in _dialogue_batches(dialogues, STATEMENTS_BESIDE_POSTS, random))
        self._descend([(next(beside), order[start : start + POSTS_PER_BATCH]) for start in starts], POST_RATES)

    def learn_drills(self, drills: Sequence[Dialogue], posts: Sequence[Post], dialogues: Sequence[Dialogue]) -> None:
        random = Random(2)
        drilled = [batch for _ in range(DRILL_EPOCHS) for batch in _dialogue_batches(drills, DRILLS_PER_BATCH, random)]
        beside = _dialogue_batches(dialogues, DRILLS_PER_BATCH, random)
        self._descend([(own + next(beside), random.sample(posts, POSTS_BESIDE_DRILLS)) for own in drilled], DRILL_RATES)

    def _loss(self, dialogues: Sequence[Dialogue], posts: Sequence[Post]) -> Tensor:
        read = self.read([*(own.statements for own in dialogues), *(own.statements for own in posts)])
        allowed = torch.cat([own.allowed for own in dialogues])
        loss = -torch.cat(list(read[: len(dialogues)])).masked_fill(~allowed, -1e4).logsumexp(2).sum()
        return (loss + POST_WEIGHT * sum(map(_post_loss, posts, read[len(dialogues) :]))) / STATEMENTS_PER_BATCH

    def _descend(self, batches: Sequence[Batch], rates: tuple[float, float, float]) -> None:
        words = self.head.words.weight
        groups = [list(self.changes.values()), [own for own in self.head.parameters() if own is not words]]
        optimizers = [
            torch.optim.AdamW([{"params": own, "lr": rate} for own, rate in zip(groups, rates, strict=False)]),
            # Adam would move a word that was seen once as far as a common one.
            torch.optim.SGD([words], rates[2]),
        ]
        schedules = [
            torch.optim.lr_scheduler.LambdaLR(own, lambda step: min((step + 1) / 25, 1 - step / len(batches)))
            for own in optimizers
        ]
        self.head.train()
        for batch in tqdm(batches, "Training", unit="batch", mininterval=10):
            self._loss(*batch).backward()
            nn.utils.clip_grad_norm_([own for group in groups for own in group], 1)
            for optimizer, schedule in zip(optimizers, schedules, strict=True):
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
        self.head.eval()
