"""The keys and values of recent prompts, so that a prompt with the same start does not read it again."""

import os
from collections.abc import Mapping, Sequence

from torch import Tensor

MOSTLY = 0.75


def shared_length(sequences: Sequence[Sequence[int]]) -> int:
    return len(os.path.commonprefix(sequences))  # type: ignore[arg-type]  # noqa: RUF071 (tokens, not paths)


class PrefixCache:
    """Holds `limit` tokens, or else the last prompt alone. Tensors are (keys and values, heads, tokens, head size)."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        # The least recently used first.
        self._entries: dict[tuple[int, ...], dict[int, Tensor]] = {}

    def longest(self, tokens: Sequence[int]) -> tuple[int, dict[int, Tensor]]:
        """How many of the first tokens are known, and their keys and values by layer."""
        shared = {known: shared_length([known, tuple(tokens)]) for known in reversed(self._entries)}
        if not any(shared.values()):
            return 0, {}
        best = max(shared, key=shared.__getitem__)
        # Lending a preamble is no sign that the rest will be wanted.
        if shared[best] > MOSTLY * len(best):
            self._entries[best] = self._entries.pop(best)
        return shared[best], {layer: memory[:, :, : shared[best]] for layer, memory in self._entries[best].items()}

    def keep(self, tokens: Sequence[int], layers: Mapping[int, Tensor]) -> None:
        # An earlier round on the same material has little more to give.
        for known in [known for known in self._entries if shared_length([known, tuple(tokens)]) > MOSTLY * len(known)]:
            del self._entries[known]
        while self._entries and sum(map(len, self._entries)) + len(tokens) > self.limit:
            del self._entries[next(iter(self._entries))]
        self._entries[tuple(tokens)] = {layer: memory[:, :, : len(tokens)].clone() for layer, memory in layers.items()}
