"""The small finder's network: an adapted sentence encoder, and a head that reads each statement in its context.

Shapes: S segments (questions and statements), N statements, K segments of context, I items, C verdicts.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from modeling_dsg.scales import ITEMS

from ..runtime.encoders import Encoder
from .statements import Statement

ENCODER = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
ENCODER_REVISION = "4328cf26390c98c5e3c738b4460a05b95f4911f5"
ENCODER_SIZE = 768
LONGEST_SEGMENT = 96
CONTEXT = 8
WIDTH = 192
HASHED_WORDS = 2**16
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+")
# Only self-harm has the last two. For it, "reported" stands for present thoughts.
VERDICTS = ("nothing", "denied", "past", "reported", "possible", "urgent")
NOTHING, DENIED, PAST, REPORTED, POSSIBLE, URGENT = range(len(VERDICTS))
SELF_HARM = ITEMS.index("self_harm")


@dataclass(frozen=True)
class Layout:
    """Where each statement's context lies. Indices are into `texts`, and -1 stands for none."""

    texts: list[str]
    # (N,) each: the statement, and the question that its turn answers.
    own: Tensor
    question: Tensor
    opens_turn: Tensor
    # (N, K), nearest first, and whether each is a question.
    before: Tensor
    asked: Tensor

    @classmethod
    def of(cls, dialogues: Sequence[Sequence[Statement]]) -> "Layout":
        index: dict[str, int] = {}
        rows = []
        for dialogue in dialogues:
            history, question, turn = [(-1, 0)] * CONTEXT, -1, 0
            for statement in dialogue:
                opens_turn, turn = statement.place.turn != turn, statement.place.turn
                if statement.question:
                    question = index.setdefault(statement.question, len(index))
                    history = [(question, 1), *history[:-1]]
                elif opens_turn:
                    question = -1
                own = index.setdefault(statement.text, len(index))
                rows.append([own, question, opens_turn, *(value for pair in history for value in pair)])
                history = [(own, 0), *history[:-1]]
        table = torch.tensor(rows, dtype=torch.long).view(-1, 3 + 2 * CONTEXT)
        return cls(list(index), table[:, 0], table[:, 1], table[:, 2], table[:, 3::2], table[:, 4::2])


def encode(encoder: Encoder, tokenizer: Tokenizer, texts: Sequence[str]) -> Tensor:
    """(S, 2 * ENCODER_SIZE): each text's mean and greatest states. A short phrase is lost in a long text's mean."""
    tokens = [own.ids for own in tokenizer.encode_batch(list(texts))]
    order, pooled = [], []
    for batch, states, mask in encoder(tokens):
        mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        pooled.append(torch.cat([mean, states.masked_fill(~mask[..., None], -torch.inf).amax(1)], 1))
        order += batch
    return torch.cat(pooled).cpu()[torch.tensor(order).argsort()]


def _hashed_words(text: str) -> list[int]:
    """Its words and pairs of words, which catch slang that the encoder has never met."""
    words = _WORD.findall(text.lower().replace("'", ""))
    return sorted({zlib.crc32(own.encode()) % HASHED_WORDS for own in [*words, *map(" ".join, pairwise(words))]})


class Head(nn.Module):
    centre: Tensor
    spread: Tensor
    impossible: Tensor

    def __init__(self) -> None:
        super().__init__()
        size, outputs = 2 * ENCODER_SIZE, (len(ITEMS) + 1) * (len(VERDICTS) + 1)
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("impossible", torch.zeros(len(ITEMS), len(VERDICTS), dtype=torch.bool))
        self.impossible[:SELF_HARM, POSSIBLE:] = True
        self.dropout = nn.Dropout(0.15)
        self.alone = nn.Linear(size, outputs)
        self.project = nn.Linear(size, 3 * WIDTH)
        self.turn_opening = nn.Embedding(2, WIDTH)
        self.recency = nn.Parameter(-0.4 * torch.arange(CONTEXT).repeat(2, 1).float())
        self.salience = nn.Linear(WIDTH, 1)
        self.joined = nn.Sequential(nn.Linear(6 * WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, outputs))
        self.words = nn.EmbeddingBag(HASHED_WORDS, 1, mode="sum")
        for layer in (self.words, self.alone, self.joined[-1], self.salience, self.turn_opening):
            nn.init.zeros_(layer.weight)  # type: ignore[arg-type]

    def forward(self, vectors: Tensor, layout: Layout) -> Tensor:
        """(N, I, C) log chances."""
        vectors = self.dropout((vectors - self.centre) / self.spread)
        # Index -1 finds the added row of zeros.
        said, asked, earlier = nn.functional.pad(self.project(vectors), (0, 0, 0, 1)).chunk(3, 1)
        own = said[layout.own] + self.turn_opening(layout.opens_turn)
        question, before = asked[layout.question], earlier[layout.before]
        attention = self.salience(before)[..., 0] + self.recency[layout.asked, torch.arange(CONTEXT)]
        context = (attention.softmax(1)[..., None] * before).sum(1)
        opening = layout.opens_turn[:, None]
        answer = own.tanh() * question
        parts = [own, question * opening, question * (1 - opening), answer, context, own.tanh() * context]
        scores = self.alone(vectors[layout.own]) / 4 + self.joined(torch.cat(parts, 1))
        scores = scores.view(-1, len(ITEMS) + 1, len(VERDICTS) + 1)
        # Denial, tense and whose it is are the same for every item, and an item's topic for every verdict.
        topic = scores[:, :-1, -1:] * (torch.arange(len(VERDICTS)) != NOTHING)
        logits = scores[:, :-1, :-1] + scores[:, -1:, :-1] + topic + 5 * (torch.arange(len(VERDICTS)) == NOTHING)
        logits[:, SELF_HARM, PAST:] += self._word_weights(layout.texts)[layout.own]
        return logits.masked_fill(self.impossible, -1e4).log_softmax(2)

    def _word_weights(self, texts: Sequence[str]) -> Tensor:
        hashed = list(map(_hashed_words, texts))
        offsets = torch.tensor(list(accumulate(map(len, hashed[:-1]), initial=0)))
        return self.words(torch.tensor([word for own in hashed for word in own], dtype=torch.long), offsets)


def flag_odds(log_chances: Tensor) -> Tensor:
    """(N,) log odds that a statement should raise the flag."""
    harm = log_chances[:, SELF_HARM]
    return harm[:, PAST:].logsumexp(1) - harm[:, :PAST].logsumexp(1)
