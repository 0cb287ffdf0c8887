"""What a model predicts: a scale's range, cut-off, bands and items. Each built-in scale is a file in `scale_files/`."""

import json
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import DsgError

# The nine depression items, which are found and rated whatever is predicted, and the top of a rating.
ITEMS = ("interest", "mood", "sleep", "energy", "appetite", "self_worth", "concentration", "movement", "self_harm")
MAX_ITEM_SCORE = 3
_KEYS = ("name", "title", "source", "range", "cutoff", "decimals", "bands", "items")


@dataclass(frozen=True)
class Scale:
    """A higher score is worse.

    Attributes:
        cutoff: The lowest positive score.
        band_starts: Each band's lowest score, mildest first.
        items: The items that add up to the score, if they are known. Each runs from 0 to its `item_maxima`.
        decimals: The places to which a score is shown.
        source: Where the cut-off and the bands were published.
    """

    name: str
    title: str
    min_score: float
    max_score: float
    cutoff: float
    band_names: tuple[str, ...]
    band_starts: tuple[float, ...]
    items: tuple[str, ...] = ()
    item_maxima: tuple[int, ...] = ()
    decimals: int = 0
    source: str = ""

    @property
    def is_binary(self) -> bool:
        """Yes or no. An estimate is then the probability of yes, and has no interval."""
        return (self.min_score, self.max_score, self.decimals) == (0, 1, 0)

    def is_positive(self, scores: ArrayLike) -> NDArray[np.bool_]:
        return np.asarray(scores) >= self.cutoff

    def band_index(self, scores: ArrayLike) -> NDArray[np.int64]:
        return np.digitize(np.asarray(scores), self.band_starts[1:])

    def rounded(self, estimates: ArrayLike) -> NDArray[np.float64]:
        """As a report shows them, with halves rounded up."""
        return np.floor(np.asarray(estimates, float) * 10**self.decimals + 0.5) / 10**self.decimals

    def band_of(self, estimate: float) -> str:
        """The band of the score that a report shows."""
        return self.band_names[self.band_index(self.rounded(estimate))]

    @property
    def definition(self) -> dict[str, Any]:
        """Its file's contents for JSON. Tables become pairs, since writers sort keys."""
        return {
            "name": self.name,
            "title": self.title,
            "source": self.source,
            "range": [self.min_score, self.max_score],
            "cutoff": self.cutoff,
            "decimals": self.decimals,
            "bands": list(map(list, zip(self.band_names, self.band_starts, strict=True))),
            "items": list(map(list, zip(self.items, self.item_maxima, strict=True))),
        }

    @property
    def reference(self) -> str:
        """What a dataset stores, for `get_scale`: a built-in scale's name, or any other's whole definition."""
        return self.name if SCALES.get(self.name) == self else json.dumps(self.definition, ensure_ascii=False)

    @classmethod
    def from_definition(cls, given: Mapping[str, Any], place: object = "The stored scale") -> "Scale":
        if unknown := sorted(given.keys() - set(_KEYS)):
            raise DsgError(f"{place}: a scale has no key {unknown[0]}. Its keys are: {', '.join(_KEYS)}.")
        try:
            (lowest, highest), bands, items = given["range"], dict(given["bands"]), dict(given.get("items", {}))
            scale = cls(
                given["name"],
                given.get("title", given["name"]),
                lowest,
                highest,
                given["cutoff"],
                tuple(bands),
                tuple(bands.values()),
                tuple(items),
                tuple(items.values()),
                given.get("decimals", 0),
                given.get("source", ""),
            )
        except (KeyError, TypeError, ValueError):
            raise DsgError(
                f"{place}: a scale needs range = [LOWEST, HIGHEST], cutoff = SCORE, and a [bands] table of "
                "NAME = LOWEST SCORE. An [items] table holds NAME = HIGHEST SCORE."
            ) from None
        if problem := scale._problem():
            raise DsgError(f"{place}: {problem}.")
        return scale

    def _problem(self) -> str | None:
        edges = (self.min_score, self.max_score, self.cutoff, *self.band_starts)
        if not all(isinstance(text, str) for text in (self.name, self.title, self.source)):
            return "name, title and source must be text in quotes"
        if not all(type(number) in (int, float) and math.isfinite(number) for number in edges + self.item_maxima):
            return "range, cutoff, bands and items must hold numbers"
        if self.decimals not in (0, 1, 2, 3) or (self.rounded(edges) != edges).any():
            return "set decimals to the places that the range, cutoff and bands have, which is 3 at most"
        if not self.min_score < self.cutoff <= self.max_score:
            return "cutoff is the lowest positive score, so it must lie above the range's start and within the range"
        starts = self.band_starts
        if len(starts) < 2 or starts[0] != self.min_score or starts[-1] > self.max_score:
            return "give two bands or more within the range, of which the first starts where the range does"
        if any(first >= second for first, second in pairwise(starts)):
            return "list the bands from the lowest start to the highest"
        if self.items and sum(self.item_maxima) != self.max_score:
            return f"the items add up to {sum(self.item_maxima)}, but the range ends at {self.max_score}. Correct one"
        return None


def _read(path: Path) -> Scale:
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DsgError(f"{path} is not a TOML file in UTF-8 ({error}). Correct it.") from None
    return Scale.from_definition({"name": path.stem} | given, path)


# Empty beside a checkpoint's copy of this code, whose config holds its scale's definition.
SCALES = {path.stem: _read(path) for path in sorted(Path(__file__).parent.glob("scale_files/*.toml"))}


@lru_cache
def get_scale(reference: str) -> Scale:
    """From a stored `Scale.reference`. It opens no file."""
    if reference.startswith("{"):
        return Scale.from_definition(json.loads(reference))
    if reference not in SCALES:
        raise DsgError(f"Unknown scale {reference!r}. Name a TOML file, or one of: {', '.join(SCALES)}.")
    return SCALES[reference]


def load_scale(name_or_file: str | Path) -> Scale:
    """From what `--scale` takes, or from a stored reference."""
    name = str(name_or_file)
    if name in SCALES or name.startswith("{") or not Path(name).expanduser().is_file():
        return get_scale(name)
    scale = _read(Path(name).expanduser())
    if SCALES.get(scale.name, scale) != scale:
        raise DsgError(f'{name} differs from the built-in scale {scale.name}. Give it a line name = "ANOTHER".')
    return scale
