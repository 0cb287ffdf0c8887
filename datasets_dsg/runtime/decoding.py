"""Runs a local language model over many prompts, reading what they share once.

Prompts with the same material are merged into a tree of tokens, in which each token attends to its ancestors.
The replies of several trees then grow side by side. A tree's trunk is kept, so that a later prompt with the same
start does not read it again. The result is that of running every prompt alone, which `answer_alone` does.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig

from .prefixes import PrefixCache, shared_length

TREE_ATTENTION = "dsg_tree"
# Causal attention in every layer, perhaps within a window. State-space layers and capped logits would need more.
TREE_FAMILIES = {
    "gemma",
    "gemma3_text",
    "granite",
    "llama",
    "mistral",
    "phi3",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "smollm3",
}
MAX_OPEN_REPLIES = 96
# A long prompt is read in passes of this many tokens, which bounds the memory of its activations and mask.
TOKENS_PER_PASS = {"cpu": 320, "other": 2048}
RETRY_TEMPERATURE = 0.7
# cuDNN's attention plans anew for each shape, and every pass has another.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(eq=False)
class Prompt:
    """Tokens to continue by up to `budget` more.

    Without a budget it is only read: for the next token's probabilities among `choices`, or else for the last state.
    """

    tokens: list[int]
    budget: int = 0
    choices: list[int] = field(default_factory=list)
    repetition_penalty: float = 1.0
    sampler: torch.Generator | None = None
    generated: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    finished: bool = False

    def read(self, values: Tensor) -> None:
        """Take the choices' logits, or the state."""
        self.values = (values.float().softmax(0) if self.choices else values).tolist()
        self.finished = True

    def pick(self, logits: Tensor) -> Tensor:
        """The next token, still on the device unless it is sampled."""
        if self.repetition_penalty != 1 and self.generated:
            repeated, penalty = logits[self.generated], self.repetition_penalty
            logits[self.generated] = torch.where(repeated > 0, repeated / penalty, repeated * penalty)
        if self.sampler is None:
            return logits.argmax()
        probabilities = (logits / RETRY_TEMPERATURE).softmax(0).nan_to_num(1.0).cpu()
        return torch.multinomial(probabilities, 1, generator=self.sampler)[0].to(logits.device)

    def advance(self, token: int, stop_tokens: set[int]) -> None:
        if token not in stop_tokens:
            self.generated.append(token)
        self.finished = token in stop_tokens or len(self.generated) == self.budget


def supports_trees(config: PreTrainedConfig) -> bool:
    if config.model_type not in TREE_FAMILIES or getattr(config, "final_logit_softcapping", None):
        return False
    # These encode each position by the length of the whole prompt, which a pass does not know.
    return config.rope_parameters.get("rope_type") != "longrope"


class Tree:
    """Prompts with one trunk. Each token has a slot in `memory`: trunk first, then branches, then replies."""

    def __init__(self, prompts: Sequence[Prompt], prefixes: PrefixCache) -> None:
        self.prefixes = prefixes
        self.trunk = shared_length([prompt.tokens[:-1] for prompt in prompts])
        self.tokens = prompts[0].tokens[: self.trunk]
        self.positions = list(range(self.trunk))
        # For each slot past the trunk, the slots past the trunk that it attends to.
        self.paths: list[list[int]] = []
        # The slot of each unfinished prompt's last token.
        self.tips: dict[Prompt, int] = {}
        children: dict[tuple[int, int], int] = {}
        for prompt in prompts:
            slot = self.trunk - 1
            for token in prompt.tokens[self.trunk :]:
                if (slot, token) not in children:
                    children[slot, token] = self._add(token, slot)
                slot = children[slot, token]
            self.tips[prompt] = slot
        self.capacity = len(self.tokens) + sum(prompt.budget for prompt in prompts)
        # By layer: (keys and values, heads, slots, head size).
        self.memory: dict[int, Tensor] = {}
        self.read, self._known = prefixes.longest(self.tokens[: self.trunk])
        self._is_kept = self.read == self.trunk

    def _add(self, token: int, parent: int) -> int:
        slot = len(self.tokens)
        self.paths.append([*(self.paths[parent - self.trunk] if parent >= self.trunk else []), slot])
        self.tokens.append(token)
        self.positions.append(self.trunk + len(self.paths[-1]) - 1)
        return slot

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.read

    def begin_pass(self, most: int) -> slice:
        """Choose the slots that the next pass reads."""
        self.slots = slice(self.read, self.read + min(most, self.unread))
        # By the window of the layers that use it.
        self._masks: dict[int | None, Tensor] = {}
        return self.slots

    def end_pass(self) -> None:
        self.read = self.slots.stop
        if not self._is_kept and self.read >= self.trunk:
            self.prefixes.keep(self.tokens[: self.trunk], self.memory)
            self._is_kept = True

    def grow(self, prompt: Prompt) -> None:
        parent = self.tips.pop(prompt)
        if not prompt.finished:
            self.tips[prompt] = self._add(prompt.generated[-1], parent)

    def _visible(self, window: int | None) -> Tensor:
        slots = range(self.slots.start, self.slots.stop)
        visible = torch.arange(slots.stop) <= torch.tensor(slots).clamp(max=self.trunk - 1)[:, None]
        for row, slot in enumerate(slots):
            if slot >= self.trunk:
                visible[row, self.paths[slot - self.trunk]] = True
        if window:
            positions = torch.tensor(self.positions[: slots.stop])
            visible &= positions[self.slots, None] - positions < window
        return visible

    def attend(self, layer: int, query: Tensor, key_value: Tensor, scale: float, window: int | None) -> Tensor:
        """Take (heads, tokens, head size) and (2, key heads, tokens, head size), and return the first shape."""
        _, key_heads, _, size = key_value.shape
        if layer not in self.memory:
            self.memory[layer] = key_value.new_empty(2, key_heads, self.capacity, size)
            if self.read:
                self.memory[layer][:, :, : self.read] = self._known.pop(layer)
        self.memory[layer][:, :, self.slots] = key_value
        if window not in self._masks:
            mask = torch.where(self._visible(window), 0.0, -torch.inf).to(query.device, query.dtype)
            self._masks[window] = mask.repeat(len(query) // key_heads, 1)
        # Heads that share keys go in as further rows. With a mask, `enable_gqa` would take CUDA's unfused kernel.
        rows, memory = query.reshape(1, key_heads, -1, size), self.memory[layer][:, :, : self.slots.stop]
        attended = scaled_dot_product_attention(rows, memory[:1], memory[1:], self._masks[window], scale=scale)
        return attended.reshape(query.shape)


def _tree_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    _mask: None,
    *,
    scaling: float,
    trees: list[Tree],
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    sizes = [tree.slots.stop - tree.slots.start for tree in trees]
    pieces = zip(trees, query[0].split(sizes, -2), torch.cat([key, value]).split(sizes, -2), strict=True)
    attended = [
        tree.attend(module.layer_idx, queries, key_value, scaling, sliding_window)
        for tree, queries, key_value in pieces
    ]
    return torch.cat(attended, 1).transpose(0, 1)[None], None


AttentionInterface.register(TREE_ATTENTION, _tree_attention)


@torch.no_grad()
def _forward(model: Any, trees: list[Tree], most: int, stop_tokens: set[int]) -> list[Prompt]:
    """One pass over up to `most` unread tokens of each tree. Returns the prompts that it finished."""
    tokens: list[int] = []
    positions: list[int] = []
    reached: dict[Prompt, tuple[Tree, int]] = {}
    for tree in trees:
        slots = tree.begin_pass(most)
        first_row = len(tokens) - slots.start
        reached |= {prompt: (tree, first_row + tip) for prompt, tip in tree.tips.items() if tip < slots.stop}
        tokens += tree.tokens[slots]
        positions += tree.positions[slots]
    inputs = torch.tensor([tokens, positions]).to(model.device)
    with sdpa_kernel(_KERNELS):
        outputs = model.base_model(input_ids=inputs[:1], position_ids=inputs[1:], use_cache=False, trees=trees)
    states = outputs.last_hidden_state[0]
    # Granite divides its logits after the head.
    divisor = getattr(model.config, "logits_scaling", 1.0)

    writing = {prompt: row for prompt, (_, row) in reached.items() if prompt.budget}
    if writing:
        logits = model.lm_head(states[list(writing.values())]).float() / divisor
        picked = torch.stack([prompt.pick(scores) for prompt, scores in zip(writing, logits, strict=True)])
        for prompt, token in zip(writing, picked.tolist(), strict=True):
            prompt.advance(token, stop_tokens)
    for prompt, (tree, row) in reached.items():
        if not prompt.budget:
            # In half precision, the head would round a logit of 20 to steps of an eighth.
            state = states[row].float()
            prompt.read(model.lm_head.weight[prompt.choices].float() @ state / divisor if prompt.choices else state)
        tree.grow(prompt)
    for tree in trees:
        tree.end_pass()
    return [prompt for prompt in reached if prompt.finished]


def answer_together(
    model: Any, groups: Iterable[Sequence[Prompt]], stop_tokens: set[int], prefixes: PrefixCache
) -> Iterator[list[Prompt]]:
    """Yield prompts as they finish. Each group shares its material; the model uses `TREE_ATTENTION`.

    The trees that are open at one time hold about as many tokens as `prefixes` may.
    """
    most = TOKENS_PER_PASS.get(model.device.type, TOKENS_PER_PASS["other"])
    waiting = iter(groups)
    trees: list[Tree] = []

    def has_room() -> bool:
        held, replies = sum(tree.capacity for tree in trees), sum(len(tree.tips) for tree in trees)
        return not trees or (held < prefixes.limit and replies < MAX_OPEN_REPLIES)

    while True:
        if has_room() and (group := next(waiting, None)):
            trees.append(tree := Tree(group, prefixes))
            # Passes of one size, since a short last one would waste a reading of the weights.
            for passes_left in range(-(-tree.unread // most), 0, -1):
                yield _forward(model, [tree], -(-tree.unread // passes_left), stop_tokens)
            del tree
        elif trees:
            yield _forward(model, trees, most, stop_tokens)
        else:
            return
        trees = [tree for tree in trees if tree.tips]


@torch.no_grad()
def answer_alone(model: Any, groups: Iterable[Sequence[Prompt]], stop_tokens: set[int]) -> Iterator[list[Prompt]]:
    """The same for any causal language model, one prompt at a time."""
    for prompt in (prompt for group in groups for prompt in group):
        tokens = torch.tensor([prompt.tokens], device=model.device)
        if prompt.budget:
            _write_alone(model, prompt, tokens, stop_tokens)
        else:
            output = model(tokens, output_hidden_states=True, use_cache=False, logits_to_keep=1)
            prompt.read(output.logits[0, -1, prompt.choices] if prompt.choices else output.hidden_states[-1][0, -1])
        yield [prompt]


def _write_alone(model: Any, prompt: Prompt, tokens: Tensor, stop_tokens: set[int]) -> None:
    def choose(_tokens: Tensor, logits: Tensor) -> Tensor:
        prompt.advance(int(prompt.pick(logits[0].float())), stop_tokens)
        forced = torch.full_like(logits, -torch.inf)
        forced[0, min(stop_tokens) if prompt.finished else prompt.generated[-1]] = 0
        return forced

    model.generate(
        tokens,
        attention_mask=torch.ones_like(tokens),
        max_new_tokens=prompt.budget,
        do_sample=False,
        repetition_penalty=1.0,
        eos_token_id=min(stop_tokens),
        pad_token_id=min(stop_tokens),
        logits_processor=[choose],
    )
