"""The table format: one file that holds ids, scores and text."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from modeling_dsg.errors import DsgError

from ..attribution import listed_reasons
from ..options import ReadOptions
from ..read.cells import said_in
from ..read.cues import Transcript, word_count
from ..read.dialogue import read_cells
from ..read.files import walk
from ..read.labels import LabelTable, read_label_table, read_labels
from ..read.layouts import layout_file
from ..read.tables import Row, Table
from ..read.times import time_columns
from ..read.transcript_columns import TranscriptColumns, find_speaker_column, named_text_columns, unread_words
from ..read.turns import to_interview
from ..read.vocabulary import is_first_person
from ..record import Interview
from .base import Contents, Entry, InterviewBuilder
from .visits import check_no_visits_are_hidden


def is_table(source: Path) -> bool:
    """A file, or a folder that `datasets` wrote with `save_to_disk`."""
    return source.is_file() or any((source / name).is_file() for name in ("dataset_dict.json", "dataset_info.json"))


def set_unread_columns_aside(table: Table, labels: LabelTable, used: Collection[int | None], advice: str = "") -> None:
    words = Counter[str]()
    for column in sorted(set(range(len(table.header))) - labels.columns.used - set(used)):
        for name, rows in labels.rows.items():
            for aside in unread_words(table, rows, column):
                labels.labels[name].set_aside.append(aside)
                words[f"column {column + 1}"] += word_count(aside.text)
    if words:
        labels.notes.append(f"Not scored, but checked for self-harm: {listed_reasons(words)}.{advice}")


def without_empty_visits(entries: Sequence[Entry], notes: list[str]) -> list[Entry]:
    """A longitudinal export has rows for enrolment, for visits to come, and for visits without interviews."""
    interviewed = {entry.label.visit for entry in entries if entry.read or entry.fault}
    latest = {entry.label.person: entry.label for entry in entries if entry.read}
    kept, empty = [], Counter[str]()
    for entry in entries:
        label = entry.label
        is_due = label.score is not None and (label.visit in interviewed or not label.visit)
        # Words in such a row are checked with the person's interview, and need one.
        is_due |= label.person not in latest and any(is_first_person(aside.text) for aside in label.set_aside)
        if entry.read or entry.fault or is_due or not interviewed - {""}:
            kept.append(entry)
            continue
        empty.update(filter(None, [label.visit]))
        if label.person in latest:
            moved = (replace(aside, where=f"{aside.where} {label.visit}".strip()) for aside in label.set_aside)
            latest[label.person].set_aside += moved
    if empty:
        notes.append(
            f"Visits without an interview: {', '.join(f'{visit} ({count})' for visit, count in empty.items())}"
        )
    return kept


class TableBuilder(InterviewBuilder):
    corpus = "table"
    licensed = False

    def list_contents(self) -> Contents:
        options = self.options
        table = read_label_table(self.source, options, *options.text_columns, "text", "speaker")
        labels = read_labels(table, options)
        check_no_visits_are_hidden(labels, table)
        if not (texts := named_text_columns(table, options)):
            raise DsgError(f"{table.name} has no column whose name starts with 'text'. Name one with --text-columns.")
        speaker = find_speaker_column(table, texts, options, labels.rows.values())
        # Other tables may use these names for dates, so they count only in a dialogue that has both.
        times = time_columns(table.header)
        columns = TranscriptColumns.of(
            table, texts, speaker, times if speaker is not None and {"start", "end"} <= times.keys() else {}
        )
        advice = " If they are the participant's answers, name them too with --text-columns."
        set_unread_columns_aside(table, labels, columns.used, advice)
        entries, has_visits = [], any(label.visit for label in labels.labels.values())
        for name, label in labels.labels.items():
            rows = labels.rows[name]
            has_words = not has_visits or any(said_in(row[column]) for row in rows for column in texts)
            read = partial(_read, columns, rows, f"{label.place} (id {name})") if has_words else None
            entries.append(Entry(label, read, fault=labels.faults.get(name, "")))
        files = (walk(self.source) if self.source.is_dir() else [self.source]) + layout_file(options.layout)
        return Contents(labels.columns.scores.scale, without_empty_visits(entries, labels.notes), files, labels.notes)


def _read(columns: TranscriptColumns, rows: Sequence[Row], place: str, options: ReadOptions) -> Interview:
    transcript = Transcript(place)
    read_cells(columns.cues(rows), transcript, options)
    # Without speakers, this format holds the participant's words by definition.
    if columns.speaker is None and not any(cue.speaker for cue in transcript.cues):
        options = replace(options, participant_only=True)
    return to_interview(transcript, options, merge=False)
