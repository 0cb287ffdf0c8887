"""The finder's network. An adapted encoder reads a stretch of dialogue, and a head judges each statement in it.

Shapes: W windows, T tokens, N statements, I items, V verdicts.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from modeling_dsg.scales import ITEMS

from .statements import Statement

ENCODER = "FacebookAI/xlm-roberta-large"
ENCODER_REVISION = "c23d21b0620b635a76227c604d44e43a9f0ee389"
ENCODER_SIZE = 1024
# Of its 24. The last ones serve the guessing of masked words.
ENCODER_LAYERS = 18
START, SEPARATOR = 0, 2
# In tokens: what a window judges, and what it reads before and after that.
JUDGED, BEFORE, AFTER = 288, 72, 24
# A question and its answer's first statement always share a window, of at most 512 tokens.
QUESTION_TOKENS, STATEMENT_TOKENS, WINDOW_TOKENS = 208, 288, 504
# Only self-harm has the last two. For it, "reported" stands for present thoughts.
VERDICTS = ("nothing", "denied", "past", "reported", "possible", "urgent")
NOTHING, DENIED, PAST, REPORTED, POSSIBLE, URGENT = range(len(VERDICTS))
SELF_HARM = ITEMS.index("self_harm")


@dataclass(frozen=True)
class Window:
    tokens: list[int]
    # The tokens of each statement that it judges. A dialogue's windows judge each statement once, in order.
    spans: list[tuple[int, int]]


def windows(said: Sequence[Statement], tokenizer: Tokenizer, judged: int = JUDGED) -> list[Window]:
    def encode(texts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    # No text is encoded as the separator, so nobody's words can pose as a change of speaker.
    asks, answers = ([SEPARATOR, *mark] for mark in encode(["Q:", "A:"]))
    questions, texts = encode([part.question for part in said]), encode([part.text for part in said])
    leads = [[*asks, *question[-QUESTION_TOKENS:], *answers] if question else [] for question in questions]
    parts = [lead + (text[:STATEMENT_TOKENS] or [SEPARATOR]) for lead, text in zip(leads, texts, strict=True)]
    stream = [token for part in parts for token in part]
    starts = list(accumulate(map(len, parts), initial=0))

    found, first = [], 0
    while first < len(said):
        stop = max(first + 1, bisect_right(starts, starts[first] + judged) - 1)
        left = max(0, starts[first] - BEFORE, starts[stop] - WINDOW_TOKENS)
        right = min(starts[stop] + AFTER, left + WINDOW_TOKENS)
        part = bisect_right(starts, left) - 1
        speaker = asks if left < starts[part] + len(leads[part]) else answers
        opening = [START] if stream[left] == SEPARATOR else [START, *speaker]
        shift = len(opening) - left
        spans = [(starts[n] + len(leads[n]) + shift, starts[n + 1] + shift) for n in range(first, stop)]
        found.append(Window([*opening, *stream[left:right], SEPARATOR], spans))
        first = stop
    return found


class Head(nn.Module):
    """Each token votes on each item, and a statement takes a weighted mean of its tokens' votes."""

    def __init__(self) -> None:
        super().__init__()
        # Denial, tense and whose it is are much the same for every item, so one more row of votes counts for all.
        self.votes = nn.Linear(ENCODER_SIZE, (len(ITEMS) + 1) * len(VERDICTS))
        # In a plain mean, a few grave words would drown in a long statement.
        self.salience = nn.Linear(ENCODER_SIZE, len(ITEMS), bias=False)

    def forward(self, states: Tensor, read: Sequence[Window]) -> Tensor:
        """(N, I, V) log probabilities, from the windows' (W, T, ENCODER_SIZE) states."""
        votes = self.votes(states.float()).unflatten(2, (len(ITEMS) + 1, -1))
        votes, salience = votes[:, :, :-1] + votes[:, :, -1:], self.salience(states.float())[..., None]
        spans = [(row, slice(*span)) for row, window in enumerate(read) for span in window.spans]
        logits = torch.stack([(salience[span].softmax(0) * votes[span]).sum(0) for span in spans])
        logits[:, :SELF_HARM, POSSIBLE:] = -1e4
        return logits.log_softmax(2)
