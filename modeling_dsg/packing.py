"""Interviews of different lengths in one tensor, without padding."""

from collections.abc import Sequence

import torch
from torch import Tensor

# From here on, a CPU loses more time on padding than on a call for each interview.
LONG_SEQUENCE = 32


class Packing:
    """Says whose each step is, in a tensor that holds a batch's interviews end to end."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.lengths = list(lengths)
        longest = max(1, *lengths)
        counts = torch.tensor(self.lengths)[:, None]
        self.interviews, self.positions = (torch.arange(longest) < counts).nonzero().T.contiguous().to(device)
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
        return [steps.new_zeros(*self._shape, *steps.shape[1:]).index_put((self.interviews, self.positions), steps)]

    def join(self, blocks: Sequence[Tensor]) -> Tensor:
        """The reverse of `blocks`."""
        if self.visible is None:
            return torch.cat(tuple(blocks), 1).flatten(0, 1)
        return blocks[0].flatten(0, 1).index_select(0, self.interviews * self._shape[1] + self.positions)

    def mean(self, steps: Tensor) -> Tensor:
        return torch.cat([block.sum(1) for block in self.blocks(steps)]) / self.counts.clamp(min=1)

    def to_steps(self, values: Tensor) -> Tensor:
        """Each interview's value, once for each of its steps."""
        return values.index_select(0, self.interviews)


def concatenate(parts: Sequence[tuple[Tensor, Packing]]) -> tuple[Tensor, Packing]:
    """Join each interview's steps from several packed tensors, in the order given."""
    if len(parts) == 1:
        return parts[0]
    steps = torch.cat([steps for steps, _ in parts])
    order = torch.cat([packing.interviews for _, packing in parts]).argsort(stable=True)
    lengths = map(sum, zip(*(packing.lengths for _, packing in parts), strict=True))
    return steps.index_select(0, order), Packing(list(lengths), steps.device)
