"""The table format: one file that holds ids, scores and text."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from modeling_dsg.errors import DsgError

from .. import limits
from ..interview import Interview, Label, checked_turns
from ..readers.cells import key, seconds
from ..readers.files import File
from ..readers.labels import LabelColumns, label_keys, merge_labels
from ..readers.speakers import to_turns
from ..readers.tables import Row, Table, read_table
from ..readers.times import Cue, repair_times
from .base import Entry, InterviewBuilder, Survey


class TableBuilder(InterviewBuilder):
    corpus = "table"
    licensed = False

    def survey(self) -> Survey:
        known = label_keys(self.options) | set(map(key, self.options.text_columns)) | {"text", "speaker"}
        table = read_table(File.read(self.source, limits.TABLE_BYTES), known.__contains__, "an id (see --id-column)")
        columns = LabelColumns.find(table, self.options)
        rows: dict[str, list[Row]] = defaultdict(list)
        for row in table.rows:
            rows[row[columns.id]].append(row)
        left_out = {name: rows.pop(name)[0] for name in set(self.options.exclude) & set(rows)}
        labels = merge_labels(columns.label(row) for own_rows in rows.values() for row in own_rows)
        read = self._interview_reader(table)
        entries = [
            Entry(label, interview=read(rows[name], f"{label.place} (id {name})")) for name, label in labels.items()
        ]
        entries += [Entry(Label(name, row.place)) for name, row in left_out.items()]
        return Survey(columns.scale, entries, [self.source])

    def _interview_reader(self, table: Table) -> Callable[[list[Row], str], Interview]:
        texts = [table.require(name, remedy="Check --text-columns.") for name in self.options.text_columns]
        texts = texts or [column for column, name in enumerate(table.header) if key(name).startswith("text")]
        if not texts:
            raise DsgError(f"{table.name} has no column whose name starts with 'text'. Name one with --text-columns.")
        speaker = table.optional(self.options.speaker_column, "speaker")
        # Other tables may use these names for dates, so they count only in a dialogue that has both.
        start, end = table.find("start"), table.find("end")
        if None in (speaker, start, end):
            start = end = None
        # Without a speaker column, this format holds the participant's words by definition.
        options = self.options if speaker is not None else replace(self.options, participant_only=True)

        def read(rows: list[Row], place: str) -> Interview:
            cues = [
                Cue(row[column], row[speaker], seconds(row[start], row.place), seconds(row[end], row.place))
                for row in rows
                for column in texts
            ]
            repairs: list[str] = []
            turns = to_turns(repair_times(cues, repairs), options, place, merge=False)
            return Interview(checked_turns(turns, place), repairs=repairs)

        return read
