"""The JSON of Whisper, its forks and the transcription services, as a table with a row for each segment."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from modeling_dsg.errors import DsgError

from .. import limits
from .cells import key
from .cues import ends_sentence, join_texts
from .files import tidy
from .layouts import LAYOUTS
from .tables import Row, Table
from .times import time_kind
from .vocabulary import entries, keys

Segment = dict[str, Any]


def parse_json(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        where = f"line {error.lineno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else "nested too deeply"
        raise DsgError(f"{place} is empty or is not valid JSON ({where}). Export it again.") from None


def segment_table(document: Any, name: str) -> Table:
    """Of several lists in a file, the first that names its speakers is read."""
    lists = list(_segment_lists(document))
    limits.check_lines(name, len(lists[0]) if lists else 0)
    tables = [_table(segments, name) for segments in lists]
    tables = [table for table in tables if table.find(*entries("text_columns")) is not None]
    if not tables:
        raise DsgError(
            f'{name} is not Whisper JSON, which has "segments" with "start", "end", "text" and "speaker". '
            "Export it so, or as WebVTT."
        )
    return next((table for table in tables if table.find(*entries("speaker_columns")) is not None), tables[0])


def _segment_lists(document: Any) -> Iterator[list[Segment]]:
    homes = [document, document.get("results"), document.get("result")] if isinstance(document, dict) else []
    for found in [
        document,
        *(home.get(name) for name in LAYOUTS["json"]["lists"] for home in homes if isinstance(home, dict)),
    ]:
        if isinstance(found, list) and found and all(isinstance(segment, dict) for segment in found):
            yield found
    if isinstance(document, dict) and isinstance(document.get("text"), str):
        yield [{"text": document["text"]}]


def _table(segments: list[Segment], name: str) -> Table:
    parts = [(number, part) for number, one in enumerate(segments, 1) for part in _by_speaker(_flattened(one))]
    wanted = keys("text_columns", "speaker_columns")
    names = dict.fromkeys(name for _, part in parts for name in part)
    header = [name for name in names if key(name) in wanted or time_kind(name)][:20]
    for number, part in parts:
        if any(isinstance(part.get(column), list | dict) for column in header):
            raise DsgError(f"{name}, segment {number}: a text, a speaker or a time is not a plain value. Correct it.")
    rows = [
        Row(
            f"{name}, segment {number}",
            ["" if part.get(column) is None else tidy(str(part[column])).strip() for column in header],
        )
        for number, part in parts
    ]
    return Table(name, header, rows)


def _flattened(segment: Segment) -> Segment:
    flat = dict(segment)
    # Transformers' pipeline.
    if isinstance(times := flat.get("timestamp"), list) and len(times) == 2:
        flat["start"], flat["end"] = flat.pop("timestamp")
    # whisper.cpp.
    if isinstance(offsets := flat.get("offsets"), dict):
        flat |= {"start_ms": offsets.get("from"), "end_ms": offsets.get("to")}
        flat["text"] = f"{flat.get('text', '')}{' [SPEAKER_TURN]' if flat.get('speaker_turn_next') else ''}"
    # Teams.
    if "speakerDisplayName" in flat:
        flat.pop("speakerId", None)
    # Rev.
    if elements := _objects(flat.get("elements")):
        timed = [element for element in elements if "ts" in element] or [{}]
        text = "".join(str(element.get("value", "")) for element in elements)
        flat |= {"text": text, "start": timed[0].get("ts"), "end": timed[-1].get("end_ts")}
    return flat


def _objects(value: object) -> list[Segment]:
    return value if isinstance(value, list) and all(isinstance(entry, dict) for entry in value) else []


def _by_speaker(segment: Segment) -> list[Segment]:
    """WhisperX gives a segment one speaker, though its words may show that each sentence has its own."""
    words = _objects(segment.get("words"))
    spelt = [str(word.get("word", "")).strip() for word in words]
    if not any("speaker" in word for word in words) or key("".join(spelt)) != key(str(segment.get("text"))):
        return [segment]
    ends = [index for index, word in enumerate(spelt[:-1], 1) if ends_sentence(word)]
    sentences = []
    for first, last in zip([0, *ends], [*ends, len(words)], strict=True):
        speakers = Counter(str(word["speaker"]) for word in words[first:last] if word.get("speaker") is not None)
        sentences.append(
            {
                "text": join_texts(spelt[first:last]),
                "speaker": speakers.most_common(1)[0][0] if speakers else segment.get("speaker"),
                "start": words[first].get("start", segment.get("start")),
                "end": words[last - 1].get("end", segment.get("end")),
            }
        )
    is_mixed = len({str(sentence["speaker"]) for sentence in sentences}) > 1
    return sentences if is_mixed or segment.get("speaker") is None else [segment]
