"""The ways in which a line of text carries a speaker's label and a time."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from .times import STAMP, TO, seconds


@dataclass
class Line:
    text: str
    place: str = ""
    speaker: str = ""
    start: float = math.nan
    end: float = math.nan
    # Whether a cue, a row or a time of its own begins here.
    opens: bool = False
    follows_blank: bool = False
    # Whether it was said within another speaker's turn, which then goes on.
    is_interjection: bool = False
    # The line's readings as a label and words, by layout.
    labels: dict[str, "Label"] = field(default_factory=dict)


@dataclass(frozen=True)
class Label:
    name: str
    words: str
    start: float = math.nan
    end: float = math.nan


LONGEST_NAME = 80
_NAME = rf"(?P<name>[^\s:：][^:：\t]{{0,{LONGEST_NAME}}}?)"
_UNBRACKETED = rf"[^\[\]()（）<>【】:：]{{1,{LONGEST_NAME}}}"
_SPAN = rf"(?P<start>{STAMP})(?:{TO}(?P<end>{STAMP}))?"
# Not the colon of a time or an address.
COLON = r"(?:(?<!\d)[:：]|(?<=\d{3})[:：]|[:：](?!\d\d\b))(?!//)"
_WORDS = r"(?P<words>.*)"
# A tie between two layouts goes to the first.
LAYOUTS = {
    # Ann (0:05): words
    "bracketed time": rf"{_NAME}[:：]?\s{{0,9}}[\[(（]{_SPAN}[\])）]\s?[:：]?{_WORDS}",
    # Ann  0:05
    "spaced time": rf"{_NAME}(?<!\s)[:：]?(?:\s{{2,40}}|\t){_SPAN}(?:[:：]|\s|$){_WORDS}",
    # Ann 0:05, with nothing after it unless a colon or the hours make the time sure.
    "time": rf"{_NAME}(?<!\s)(?:[:：,]| [-–|@])? (?=\S+(?: [AP]M)?$|\S+[:：](?!\d)|\d+:\d+:|\d{{4}}[-/]|\S+{TO}\d)"
    rf"{_SPAN}(?:[:：]|\s|$){_WORDS}",
    "colon": rf"{_NAME}{COLON}{_WORDS}",
    # [Ann] words
    "brackets": rf"[\[(（<【](?P<name>{_UNBRACKETED}(?:\([^()]{{1,20}}\))?)[\])）>】]{_WORDS}",
    "tab": rf"{_NAME}\t{_WORDS}",
    "dash": rf"{_NAME}(?:\s[-–—]\s|(?<=^[QA])\.\s|(?<=^SPEAKER_\d\d)\s){_WORDS}",
    # Ann, above her words.
    "alone": rf"{_NAME}(?:(?<![.?!,;…。？！，])|(?<=\.[A-Z]\.))(?P<words>)",
}
TIMED_LAYOUTS = ("bracketed time", "spaced time", "time")
# Speech can look like these by chance.
WEAK_LAYOUTS = ("brackets", "tab", "dash", "alone")
_PATTERNS = {layout: re.compile(pattern) for layout, pattern in LAYOUTS.items()}
_MARKDOWN = re.compile(r"^(?:#{1,6}\s|>{1,3}\s?|[-–•]\s?(?!\d))+|\*\*|__")
_LEADING_TIME = re.compile(rf"@?(?P<bracket>[\[(（])?{_SPAN}(?(bracket)[\])）]|(?=\s|$))(?P<dash>\s?[-–|:](?=\s|$))?")
# As faster-whisper prints them, [1.20s -> 3.40s], and as Audacity does, with tabs.
_LEADING_SECONDS = re.compile(
    rf"(?P<bracket>\[ *)?(?P<start>\d+\.\d+)s?(?:{TO}|\s)(?P<end>\d+\.\d+)s?(?(bracket) *\]|\s)(?P<dash>:)?"
)
_F4_STAMP = re.compile(r" ?#(\d\d:\d\d:\d\d)[-.,](\d{1,3})#")
_MARKER = re.compile(r" ?(?:\[\d{1,2}:\d\d(?::\d\d)?(?:\.\d+)?\]|\(\d\d:\d\d:\d\d\))")
_LINE_NUMBER = re.compile(r"(\d{1,5})[.)]?(?:\s+|$)")


def undecorated(text: str) -> str:
    return _MARKDOWN.sub("", text).strip()


def without_markers(text: str) -> str:
    """Without the times that a transcriber drops in among the words."""
    return _MARKER.sub("", text).strip()


def labels_in(text: str) -> dict[str, Label]:
    text, labels = undecorated(text), {}
    for layout, pattern in _PATTERNS.items():
        if (found := pattern.fullmatch(text)) and (name := _unwrapped(found["name"])):
            times = (seconds(found.groupdict().get(which) or "") for which in ("start", "end"))
            labels[layout] = Label(name, found["words"].strip(), *times)
    if "brackets" in labels:
        labels.pop("alone", None)
    return labels


def _unwrapped(name: str) -> str:
    name = name.strip().strip("*")
    return name[1:-1].strip() if name[:1] + name[-1:] in ("[]", "()", "（）", "【】", "<>") else name


def split_lines(text: str) -> Iterator[Line]:
    follows_blank = False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line:
            yield Line(line, f"line {number}", follows_blank=follows_blank)
        follows_blank = not line


def drop_line_numbers(lines: list[Line]) -> None:
    numbered = [(line, found) for line in lines if (found := _LINE_NUMBER.match(line.text))]
    in_turn = sum(int(found[1]) == count for count, (_, found) in enumerate(numbered, 1))
    if in_turn > max(2, len(lines) * 0.7):
        for line, found in numbered:
            line.text = line.text[found.end() :]


def take_times(lines: list[Line]) -> None:
    """Move the times at a line's start, and f4's at its end, out of the text."""
    leading = [
        _LEADING_TIME.match(text) or _LEADING_SECONDS.match(text) for text in (undecorated(own.text) for own in lines)
    ]
    is_usual = sum(map(bool, leading)) > 0.8 * len(lines)
    previous, after_timed_label = 0.0, False
    for line, found in zip(lines, leading, strict=True):
        rest = found.string[found.end() :].strip() if found else ""
        if found and (is_usual or _is_stamp(found, rest, after_timed_label)):
            line.text, line.start, line.end = rest, seconds(found["start"]), seconds(found["end"] or "")
            line.opens = bool(rest)
        if stamps := _F4_STAMP.findall(line.text):
            line.text = _F4_STAMP.sub("", line.text).strip()
            line.start, line.end = previous, seconds(".".join(stamps[-1]))
            previous = line.end
        after_timed_label = any(
            not label.words for layout, label in labels_in(line.text[:200]).items() if layout in TIMED_LAYOUTS
        )


def _is_stamp(time: re.Match[str], rest: str, after_timed_label: bool) -> bool:
    """In "3:30 most nights" it is an answer, and so is a lone "3:30" below a speaker's label."""
    if time["bracket"] or time["dash"] or time["start"].count(":") > 1:
        return True
    has_label = bool(rest) and not rest[0].islower() and bool(labels_in(rest).keys() & {"colon", "alone"})
    return not after_timed_label and (has_label or not rest)
