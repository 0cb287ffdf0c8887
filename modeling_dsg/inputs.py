"""A batch of interviews as the model reads it. B is the number of interviews, and a mask is True at real steps."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .configuration_dsg import FIXED_INPUTS, LLM_INPUTS, MODALITIES

# A slice, a list of row numbers or a mask. PyTorch takes NumPy's masks too, though its annotations do not say so.
Selection = Any


@dataclass(frozen=True)
class Ragged:
    """One (steps, size) tensor an interview, without padding. Choosing interviews copies nothing."""

    rows: Sequence[Tensor]

    @classmethod
    def from_padded(cls, values: Tensor, mask: Tensor) -> "Ragged":
        return cls(values[mask].split(mask.sum(1).tolist()))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Selection) -> "Ragged":
        return Ragged([self.rows[row] for row in torch.arange(len(self))[chosen].tolist()])

    @property
    def size(self) -> int:
        return self.rows[0].shape[1]

    @property
    def lengths(self) -> list[int]:
        return [row.shape[0] for row in self.rows]

    @property
    def present(self) -> Tensor:
        """(B,): whether the interview has any step."""
        return torch.tensor(self.lengths, device=self.rows[0].device) > 0

    def packed(self) -> Tensor:
        return torch.cat(tuple(self.rows))

    def padded(self) -> tuple[Tensor, Tensor]:
        """(B, steps, size) with zeros after each interview's end, and its mask. There is always one step or more."""
        values = pad_sequence([*self.rows, self.rows[0].new_zeros(1, self.size)], batch_first=True)[:-1]
        return values, (torch.arange(values.shape[1]) < torch.tensor(self.lengths)[:, None]).to(values.device)

    def means(self) -> Tensor:
        """(B, size), with zeros for an interview that has no steps."""
        return torch.stack([row.sum(0) / max(len(row), 1) for row in self.rows])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Ragged":
        """`change` must treat each step by itself."""
        return Ragged(change(self.packed()).split(self.lengths))

    def to(self, device: torch.device) -> "Ragged":
        return Ragged([row.to(device) for row in self.rows])

    def emptied(self) -> "Ragged":
        return Ragged([row[:0] for row in self.rows])


@dataclass(frozen=True)
class Padded:
    """An input with the same (steps, size) for every interview. It has the methods of `Ragged`."""

    values: Tensor
    mask: Tensor

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: Selection) -> "Padded":
        return Padded(self.values[chosen], self.mask[chosen])

    @property
    def size(self) -> int:
        return self.values.shape[2]

    @property
    def present(self) -> Tensor:
        return self.mask.any(1)

    def packed(self) -> Tensor:
        return self.values[self.mask]

    def padded(self) -> tuple[Tensor, Tensor]:
        return self.values, self.mask

    def means(self) -> Tensor:
        return masked_mean(self.values, self.mask)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Padded":
        return Padded(change(self.values) * self.mask[..., None], self.mask)

    def to(self, device: torch.device) -> "Padded":
        return Padded(self.values.to(device), self.mask.to(device))

    def emptied(self) -> "Padded":
        return Padded(torch.zeros_like(self.values), torch.zeros_like(self.mask))


def masked_mean(steps: Tensor, mask: Tensor) -> Tensor:
    """Over the second axis."""
    return (steps * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


def absent(name: str, interviews: int, steps: int = 1, size: int = 0) -> Ragged | Padded:
    """An input that none of the interviews has."""
    if name in MODALITIES:
        return Ragged([torch.zeros(0, size)] * interviews)
    return Padded(torch.zeros(interviews, steps, size), torch.zeros(interviews, steps, dtype=torch.bool))


@dataclass(frozen=True)
class Inputs:
    """What `DsgProcessor.encode` returns. `DsgModel.forward` describes each field, and takes them as `**inputs`."""

    text: Ragged
    audio: Ragged
    video: Ragged
    summaries: Padded
    ratings: Padded
    impression: Padded
    findings: Padded

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Inputs":
        """From the arguments of `forward`. An input that is left out is missing, and a mask left out is all True."""
        interviews = next(len(values) for values in given.values() if values is not None)
        fields: dict[str, Any] = {}
        for name in (*MODALITIES, *FIXED_INPUTS):
            values, mask = given.get(name), given.get(f"{name}_mask")
            if isinstance(values, Tensor) and values.shape[1]:
                mask = values.new_ones(values.shape[:2], dtype=torch.bool) if mask is None else mask.bool()
                fields[name] = Ragged.from_padded(values, mask) if name in MODALITIES else Padded(values, mask)
            else:
                fields[name] = absent(name, interviews) if values is None or isinstance(values, Tensor) else values
        return cls(**fields)

    def __len__(self) -> int:
        return len(self.text)

    def keys(self) -> list[str]:
        return list(vars(self))

    def __getitem__(self, name: str) -> Ragged | Padded:
        values: Ragged | Padded = getattr(self, name)
        return values

    def select(self, chosen: Selection) -> Self:
        return replace(self, **{name: values[chosen] for name, values in vars(self).items()})

    def batches(self, size: int = 32) -> Iterator[Self]:
        return (self.select(slice(start, start + size)) for start in range(0, len(self), size))

    def to(self, device: torch.device) -> Self:
        return replace(self, **{name: values.to(device) for name, values in vars(self).items()})

    def without(self, names: Collection[str]) -> Self:
        """The same interviews as if they lacked these inputs. All else from the LLM goes with the summaries."""
        hidden = {*names, *LLM_INPUTS} if "summaries" in names else names
        return replace(self, **{name: values.emptied() for name, values in vars(self).items() if name in hidden})


@dataclass(frozen=True)
class NetworkInputs(Inputs):
    """What a stage's network reads. All but `ratings` is standardised by the statistics of the training rows."""

    # (B, 1, 3 * items): see `rating_odds`.
    rating_odds: Padded


def rating_odds(probabilities: Tensor) -> Tensor:
    """Per item, the log odds of: present at all; frequent if present; denied rather than unmentioned if absent."""
    zero, one, two, three, unmentioned = probabilities.unbind(2)
    odds = [(one + two + three, zero + unmentioned), (two + 2 * three, one), (zero, unmentioned)]
    return torch.cat([((favour + 1e-3) / (against + 1e-3)).log() for favour, against in odds], 1)
