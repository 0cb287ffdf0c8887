"""Runs a local language model over many prompts, reading each transcript once.

An interview's prompts differ only in their last lines. They are merged into a tree of tokens that one
forward pass reads, with each token attending to its own ancestors. The replies of several interviews then
grow side by side. The result is that of running every prompt alone, which `answer_alone` does.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig

from modeling_dsg.pretrained import free_memory

TREE_ATTENTION = "dsg_tree"
# Plain causal attention in every layer. Windows, state-space layers and logit caps would need their own masks.
TREE_ARCHITECTURES = {"llama", "qwen2", "qwen3", "qwen3_moe"}
MAX_OPEN_REPLIES = 96
REPETITION_PENALTY = 1.15
RETRY_TEMPERATURE = 0.7


@dataclass(eq=False)
class Job:
    """A prompt to continue by up to `budget` tokens.

    Without a budget it is only read: for the next token's probabilities among `choices`, or else for the last state.
    """

    tokens: list[int]
    budget: int = 0
    choices: list[int] = field(default_factory=list)
    sampler: torch.Generator | None = None
    generated: list[int] = field(default_factory=list)
    reading: list[float] = field(default_factory=list)
    finished: bool = False

    def read(self, state: Tensor, logits: Tensor) -> None:
        self.reading = (logits[self.choices].softmax(0) if self.choices else state).tolist()
        self.finished = True

    def advance(self, logits: Tensor, stop_tokens: set[int]) -> None:
        repeated = logits[self.generated]
        logits[self.generated] = torch.where(repeated > 0, repeated / REPETITION_PENALTY, repeated * REPETITION_PENALTY)
        if self.sampler is None:
            token = int(logits.numpy().argmax())
        else:
            token = int(torch.multinomial((logits / RETRY_TEMPERATURE).softmax(0), 1, generator=self.sampler))
        if token not in stop_tokens:
            self.generated.append(token)
        self.finished = token in stop_tokens or len(self.generated) == self.budget


def supports_trees(config: PreTrainedConfig) -> bool:
    return config.model_type in TREE_ARCHITECTURES and not getattr(config, "sliding_window", None)


class Tree:
    """One interview's prompts and their keys and values. Tensors are (1, heads, tokens, head size)."""

    def __init__(self, jobs: Sequence[Job], device: torch.device) -> None:
        self.jobs = list(jobs)
        self.trunk = len(os.path.commonprefix([job.tokens[:-1] for job in jobs]))  # noqa: RUF071 (tokens, not paths)
        self.tokens = jobs[0].tokens[: self.trunk]
        self.positions = list(range(self.trunk))
        branches = self._grow_branches()
        self.leaves = [branch[-1] for branch in branches]

        visible = torch.zeros(len(self.tokens) - self.trunk, len(self.tokens), dtype=torch.bool)
        visible[:, : self.trunk] = True
        for branch in map(torch.tensor, branches):
            visible[branch[:, None] - self.trunk, branch] = branch[:, None] >= branch
        self.mask = visible.to(device)

        # Only the prompts that go on to write need their keys and values again.
        self.writers = [job for job in jobs if job.budget]
        paths = visible[[leaf - self.trunk for job, leaf in zip(jobs, self.leaves, strict=True) if job.budget]]
        self.kept = paths.any(0).nonzero()[:, 0].to(device)
        room = sum(job.budget for job in self.writers)
        self.paths = torch.cat([paths[:, paths.any(0)], paths.new_zeros(len(paths), room)], 1).to(device)
        self.used = len(self.kept)
        self.memory: dict[int, Tensor] = {}
        self.is_read = False

    def _grow_branches(self) -> list[list[int]]:
        nodes: dict[tuple[int, int], int] = {}
        branches = []
        for job in self.jobs:
            branch, parent = [], -1
            for position, token in enumerate(job.tokens[self.trunk :], self.trunk):
                parent = nodes.setdefault((parent, token), len(self.tokens))
                if parent == len(self.tokens):
                    self.tokens.append(token)
                    self.positions.append(position)
                branch.append(parent)
            branches.append(branch)
        return branches

    def move_on(self) -> None:
        """Make the newest token of each unfinished reply the input of the next pass."""
        rows = [row for row, job in enumerate(self.writers) if not job.finished]
        self.jobs = [self.writers[row] for row in rows]
        self.tokens = [job.generated[-1] for job in self.jobs]
        self.positions = [len(job.tokens) + len(job.generated) - 1 for job in self.jobs]
        self.leaves = list(range(len(rows)))
        self.paths[rows, list(range(self.used, self.used + len(rows)))] = True
        self.used += len(rows)
        self.mask = self.paths[rows, : self.used]
        self.is_read = True

    def attend(self, layer: int, query: Tensor, key_value: Tensor, scale: float) -> Tensor:
        if self.is_read:
            memory = self.memory[layer][..., : self.used, :]
            memory[..., -len(self.tokens) :, :] = key_value
            return scaled_dot_product_attention(query, memory[0], memory[1], self.mask, scale=scale, enable_gqa=True)
        self.memory[layer] = key_value.new_empty(*key_value.shape[:3], self.paths.shape[1], key_value.shape[-1])
        self.memory[layer][..., : self.used, :] = key_value[..., self.kept, :]
        key, value = key_value.repeat_interleave(query.shape[1] // key_value.shape[2], dim=2)
        trunk = scaled_dot_product_attention(
            query[:, :, : self.trunk], key[:, :, : self.trunk], value[:, :, : self.trunk], is_causal=True, scale=scale
        )
        branches = scaled_dot_product_attention(query[:, :, self.trunk :], key, value, self.mask, scale=scale)
        return torch.cat([trunk, branches], 2)


def _tree_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, scaling: float, trees: list[Tree], **_: Any
) -> tuple[Tensor, None]:
    sizes = [len(tree.tokens) for tree in trees]
    pieces = zip(trees, query.split(sizes, -2), torch.stack([key, value]).split(sizes, -2), strict=True)
    attended = [tree.attend(module.layer_idx, queries, key_value, scaling) for tree, queries, key_value in pieces]
    return torch.cat(attended, 2).transpose(1, 2), None


AttentionInterface.register(TREE_ATTENTION, _tree_attention)


@torch.inference_mode()
def _step(model: Any, trees: list[Tree], stop_tokens: set[int]) -> list[Job]:
    """One forward pass over the trees' waiting tokens. Returns the jobs that it finished."""
    tokens: list[int] = []
    leaves: list[int] = []
    for tree in trees:
        leaves += [len(tokens) + leaf for leaf in tree.leaves]
        tokens += tree.tokens
    states = model.base_model(
        input_ids=torch.tensor([tokens], device=model.device),
        position_ids=torch.tensor([[position for tree in trees for position in tree.positions]], device=model.device),
        use_cache=False,
        trees=trees,
    ).last_hidden_state[0, leaves]
    jobs = [job for tree in trees for job in tree.jobs]
    for job, state, logits in zip(jobs, states, model.lm_head(states).float().cpu(), strict=True):
        if job.budget:
            job.advance(logits, stop_tokens)
        else:
            job.read(state, logits)
    for tree in trees:
        tree.move_on()
    return [job for job in jobs if job.finished]


def answer_together(model: Any, groups: Iterable[Sequence[Job]], stop_tokens: set[int]) -> Iterator[list[Job]]:
    """Yield jobs as they finish. Each group shares a transcript; the model uses `TREE_ATTENTION`."""
    memory_limit = free_memory(model.device) // 4
    waiting = iter(groups)
    trees: list[Tree] = []

    def has_room() -> bool:
        held = sum(layer.nbytes for tree in trees for layer in tree.memory.values())
        return held < memory_limit and sum(len(tree.jobs) for tree in trees) < MAX_OPEN_REPLIES

    while True:
        if has_room() and (group := next(waiting, None)):
            trees.append(Tree(group, model.device))
            yield _step(model, [trees[-1]], stop_tokens)
        elif trees:
            yield _step(model, trees, stop_tokens)
        else:
            return
        trees = [tree for tree in trees if tree.jobs]


@torch.inference_mode()
def answer_alone(model: Any, groups: Iterable[Sequence[Job]], stop_tokens: set[int]) -> Iterator[list[Job]]:
    """The same for any causal language model, one prompt at a time."""
    for job in (job for group in groups for job in group):
        prompt = torch.tensor([job.tokens], device=model.device)
        if job.budget:
            _write_alone(model, job, prompt, stop_tokens)
        else:
            output = model(prompt, output_hidden_states=True, use_cache=False, logits_to_keep=1)
            job.read(output.hidden_states[-1][0, -1], output.logits[0, -1].float())
        yield [job]


def _write_alone(model: Any, job: Job, prompt: Tensor, stop_tokens: set[int]) -> None:
    def choose(_tokens: Tensor, logits: Tensor) -> Tensor:
        job.advance(logits[0].float().cpu(), stop_tokens)
        forced = torch.full_like(logits, -torch.inf)
        forced[0, min(stop_tokens) if job.finished else job.generated[-1]] = 0
        return forced

    model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=job.budget,
        do_sample=False,
        repetition_penalty=1.0,
        eos_token_id=min(stop_tokens),
        pad_token_id=min(stop_tokens),
        logits_processor=[choose],
    )
