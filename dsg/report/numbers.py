"""How a page shows the numbers of any scale."""

import math
from dataclasses import dataclass

from datasets_dsg.languages.wording import wording
from modeling_dsg.scales import Scale

_SHADES = 5


def clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


def percent(probability: float) -> str:
    """Never 0% or 100%, which no model can know."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


@dataclass(frozen=True)
class Band:
    name: str
    scores: str
    # In percent of the scale.
    width: float
    shade: int


class ShownScale:
    def __init__(self, scale: Scale, language: str) -> None:
        self.scale, self.say = scale, wording(language)
        self.step = 10.0**-scale.decimals
        self.span = scale.max_score - scale.min_score + self.step

    def number(self, score: float) -> str:
        return f"{self.scale.rounded(score):.{self.scale.decimals}f}"

    def estimate(self, estimate: float) -> str:
        return percent(estimate) if self.scale.is_binary else self.number(estimate)

    def label(self, score: float) -> str:
        return self.band(self.scale.band_of(score)) if self.scale.is_binary else f"{round(score, 3):g}"

    def band(self, name: str) -> str:
        return str(self.say["bands"].get(name, name))

    def down(self, score: float) -> float:
        return math.floor(round(score / self.step, 6)) * self.step

    def up(self, score: float) -> float:
        return -self.down(-score)

    def interval(self, low: float, high: float) -> str:
        """Rounded outwards, so that what is shown covers at least as much."""
        return str(self.say["interval"].format(low=self.number(self.down(low)), high=self.number(self.up(high))))

    def points(self, difference: float, sign: str = "") -> str:
        if self.scale.is_binary:
            return str(self.say["percentage_points"].format(points=f"{100 * difference:{sign}z.0f}"))
        return str(self.say["points"].format(points=f"{difference:{sign}z.{self.scale.decimals + 1}f}"))

    def position(self, score: float) -> float:
        """The middle of a score's cell on the strip, in percent."""
        return round(100 * (float(self.scale.rounded(score)) - self.scale.min_score + self.step / 2) / self.span, 2)

    @property
    def bands(self) -> list[Band]:
        starts = self.scale.band_starts
        stops = [*starts[1:], self.scale.max_score + self.step]
        return [
            Band(
                self.band(name),
                "–".join(dict.fromkeys([self.number(start), self.number(stop - self.step)])),
                round(100 * (stop - start) / self.span, 2),
                1 + round(index * (_SHADES - 1) / (len(starts) - 1)),
            )
            for index, (name, start, stop) in enumerate(zip(self.scale.band_names, starts, stops, strict=True))
        ]
