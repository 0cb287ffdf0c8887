"""Interviews of different lengths, without padding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

# From here on, a CPU loses more time on padding than on a call for each interview.
LONG_SEQUENCE = 32


@dataclass(frozen=True)
class Ragged:
    """One (steps, size) tensor an interview. Choosing rows copies nothing."""

    rows: Sequence[Tensor]

    @classmethod
    def from_padded(cls, values: Tensor, mask: Tensor) -> "Ragged":
        return cls(values[mask].split(mask.sum(1).tolist()))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> "Ragged":
        return Ragged([self.rows[row] for row in torch.arange(len(self))[chosen].tolist()])

    @property
    def lengths(self) -> list[int]:
        return [row.shape[0] for row in self.rows]

    def packed(self) -> Tensor:
        return torch.cat(tuple(self.rows))

    def padded(self) -> tuple[Tensor, Tensor]:
        values = pad_sequence(list(self.rows), batch_first=True)
        return values, torch.arange(values.shape[1]) < torch.tensor(self.lengths)[:, None]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Ragged":
        return Ragged(list(map(change, self.rows)))

    def to(self, device: torch.device) -> "Ragged":
        return self.map(lambda row: row.to(device))

    def means(self) -> Tensor:
        """(interviews, size), with NaN for an interview that has no steps."""
        return torch.stack([row.mean(0) for row in self.rows])


# "text", "audio" and "video" are `Ragged`. Each of `FIXED_INPUTS` is a tensor, with a "…_mask".
Inputs = dict[str, Any]


def has_input(inputs: Inputs, name: str) -> list[bool]:
    """For each interview, whether it has any of that input."""
    if isinstance(inputs[name], Ragged):
        return list(map(bool, inputs[name].lengths))
    return inputs[f"{name}_mask"].any(1).tolist()


class Packing:
    """Says whose each step is, in a tensor that holds a batch's interviews end to end."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.lengths = list(lengths)
        longest = max(1, *lengths)
        counts = torch.tensor(self.lengths)[:, None]
        self.owners, self.positions = (torch.arange(longest) < counts).nonzero().T.contiguous().to(device)
        self.counts = counts.to(device)
        self._one_by_one = device.type == "cpu" and longest > LONG_SEQUENCE
        self._shape = (len(lengths), longest)
        # The attention mask of the padded block. An empty row sees one step: some kernels give NaN for none.
        self.visible = None
        if not self._one_by_one and min(lengths) < longest:
            self.visible = torch.arange(longest, device=device) < self.counts.clamp(min=1)[:, None, None]

    def blocks(self, steps: Tensor) -> Sequence[Tensor]:
        """(N, …) as blocks of (interviews, L, …): one an interview, or a single one padded with zeros."""
        if self._one_by_one:
            return steps[None].split(self.lengths, 1)
        if self.visible is None:
            return [steps.unflatten(0, self._shape)]
        return [steps.new_zeros(*self._shape, *steps.shape[1:]).index_put((self.owners, self.positions), steps)]

    def join(self, blocks: Sequence[Tensor]) -> Tensor:
        """The reverse of `blocks`."""
        if self.visible is None:
            return torch.cat(tuple(blocks), 1).flatten(0, 1)
        return blocks[0].flatten(0, 1).index_select(0, self.owners * self._shape[1] + self.positions)

    def mean(self, steps: Tensor) -> Tensor:
        return torch.cat([block.sum(1) for block in self.blocks(steps)]) / self.counts.clamp(min=1)

    def to_steps(self, values: Tensor) -> Tensor:
        """Each interview's value, once for each of its steps."""
        return values.index_select(0, self.owners)


def concatenate(parts: Sequence[tuple[Tensor, Packing]]) -> tuple[Tensor, Packing]:
    """Join each interview's steps from several packed tensors, in the order given."""
    if len(parts) == 1:
        return parts[0]
    steps = torch.cat([steps for steps, _ in parts])
    order = torch.cat([packing.owners for _, packing in parts]).argsort(stable=True)
    lengths = map(sum, zip(*(packing.lengths for _, packing in parts), strict=True))
    return steps.index_select(0, order), Packing(list(lengths), steps.device)
