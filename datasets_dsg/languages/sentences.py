"""Where sentences end, and how spoken ones are printed."""

import re
from itertools import accumulate

import sentencex

_TRANSCRIBERS_TAG = re.compile(r"</?[A-Z_]+/?>")


def without_tags(text: str) -> str:
    """Without transcribers' tags such as <UNSURE>, and on one line."""
    return " ".join(_TRANSCRIBERS_TAG.sub("", text).split())


def sentence_ends(text: str) -> list[int]:
    """The end of each finished sentence."""
    pieces = sentences(text)
    starts = accumulate(map(len, pieces), initial=0)
    finished = (piece.rstrip().rstrip("\"'”’」）)*").endswith(tuple(".!?。！？")) for piece in pieces)
    return [start + len(piece.rstrip()) for start, piece, done in zip(starts, pieces, finished, strict=False) if done]


def sentences(text: str) -> list[str]:
    """Split after each sentence and each line. The pieces join up to the text, so the last may be unfinished."""
    pieces = []
    for line in text.splitlines(keepends=True):
        # The English rules know Chinese punctuation too.
        cuts = [found["start_index"] for found in sentencex.get_sentence_boundaries("en", line)][1:]
        pieces += [line[start:end] for start, end in zip([0, *cuts], [*cuts, len(line)], strict=True) if start < end]
    return pieces
