"""The table format: one file that holds ids, scores and text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from modeling_dsg.errors import DsgError

from .. import limits
from ..languages.identify import count_words
from ..options import ReadOptions
from ..read.cells import key, may_be_speech
from ..read.cues import Transcript
from ..read.dialogue import read_cells
from ..read.files import File
from ..read.labels import is_label_column, read_labels
from ..read.tables import Row, Table, read_table
from ..read.times import time_columns
from ..read.transcript_columns import TranscriptColumns, find_speaker_column, named_text_columns
from ..read.turns import to_interview
from ..record import Interview
from .base import Contents, Entry, InterviewBuilder


def is_table(source: Path) -> bool:
    """A file, or a folder that `datasets` wrote with `save_to_disk`."""
    return source.is_file() or any((source / name).is_file() for name in ("dataset_dict.json", "dataset_info.json"))


def without_empty_visits(entries: Sequence[Entry], notes: list[str]) -> list[Entry]:
    """A longitudinal export has rows for enrolment, for visits to come, and for visits without interviews."""
    interviewed = {entry.label.visit for entry in entries if entry.read or entry.fault}
    kept, empty = [], dict[str, int]()
    for entry in entries:
        label = entry.label
        is_due = label.score is not None and (label.visit in interviewed or not label.visit)
        if entry.read or entry.fault or is_due or not interviewed - {""}:
            kept.append(entry)
        elif label.visit:
            empty[label.visit] = empty.get(label.visit, 0) + 1
    if empty:
        notes.append(
            f"Visits without an interview: {', '.join(f'{visit} ({count})' for visit, count in empty.items())}"
        )
    return kept


class TableBuilder(InterviewBuilder):
    corpus = "table"
    licensed = False

    def list_contents(self) -> Contents:
        options, named = self.options, {*map(key, self.options.text_columns), "text", "speaker"}
        table = read_table(
            File.read(self.source, limits.TABLE_BYTES),
            lambda name: key(name) in named or is_label_column(name, options),
            "an id (see --id-column)",
            options.sheet,
        )
        labels = read_labels(table, options)
        if not (texts := named_text_columns(table, options)):
            raise DsgError(f"{table.name} has no column whose name starts with 'text'. Name one with --text-columns.")
        speaker = find_speaker_column(table, texts, options, labels.rows.values())
        # Other tables may use these names for dates, so they count only in a dialogue that has both.
        times = time_columns(table.header)
        columns = TranscriptColumns.of(
            table, texts, speaker, times if speaker is not None and {"start", "end"} <= times.keys() else {}
        )
        entries, has_visits = [], any(label.visit for label in labels.labels.values())
        for name, label in labels.labels.items():
            rows = labels.rows[name]
            has_words = not has_visits or any(row[column] for row in rows for column in texts)
            read = partial(_read, columns, rows, f"{label.place} (id {name})") if has_words else None
            entries.append(Entry(label, read, fault=labels.faults.get(name, "")))
        entries = without_empty_visits(entries, labels.notes)
        labels.notes.extend(_unread_sentences(table, [*texts, speaker], options))
        return Contents(labels.columns.scores.scale, entries, [self.source], labels.notes)


def _unread_sentences(table: Table, taken: Sequence[int | None], options: ReadOptions) -> Iterator[str]:
    """They may be a clinician's notes or the participant's own answers, and only the user knows which."""
    for column, name in enumerate(table.header):
        cells = [row[column] for row in table.rows]
        if column not in taken and not is_label_column(name, options) and any(map(may_be_speech, cells)):
            yield (
                f"Not read, and not checked for self-harm: {sum(map(count_words, cells)):,.0f} words in column "
                f"{column + 1}. If they are the participant's, name it too with --text-columns."
            )


def _read(columns: TranscriptColumns, rows: Sequence[Row], place: str, options: ReadOptions) -> Interview:
    transcript = Transcript(place)
    read_cells(columns.cues(rows), transcript, options)
    # Without speakers, this format holds the participant's words by definition.
    if columns.speaker is None and not any(cue.speaker for cue in transcript.cues):
        options = replace(options, participant_only=True)
    return to_interview(transcript, options, merge=False)
