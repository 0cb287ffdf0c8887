"""A run's folder, and all that it holds about a person, which is listed from who they are."""

import csv
import io
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from datasets_dsg import upgrade
from datasets_dsg.folder import CARD, StoredDataset, find_manifest, remove_rows, write_dataset
from datasets_dsg.likeness import Quotations
from datasets_dsg.outputs import RECORD, OutputFolder
from datasets_dsg.record import SPLITS, Interview, Turn
from datasets_dsg.roster import Member
from datasets_dsg.sources import REMEMBERED, SPEAKER_OPTIONS, Remembered
from datasets_dsg.withdrawals import WITHDRAWALS, Withdrawals
from modeling_dsg.errors import DsgError

from . import evaluation
from .checkpoint import people_digest, read_record
from .checkpoint.folder import FOLDS
from .checkpoint.trained_interviews import TrainedInterviews, interview_digest
from .report.folder import REPORTS, UPLOADS, ReportFolder, delete, holds_reports
from .review.labels import TABLES

DATA = "data"
LARGEST_SEARCHED_BYTES = 2**26


def _is_dataset(folder: Path) -> bool:
    """Also once everybody in it is forgotten."""
    return find_manifest(folder) is not None or any((folder / name).exists() for name in (REMEMBERED, WITHDRAWALS))


def remembered_for(folder: Path) -> Remembered:
    """How a further interview for this folder of reports is read: with its run's speakers, and redacted if any is."""
    folder = Path(os.path.abspath(folder.expanduser()))
    options = Remembered.read((folder.parent if folder.name == REPORTS else folder) / DATA).options
    options = {name: options[name] for name in (*SPEAKER_OPTIONS, "speakers", "unnamed", "redact") if name in options}
    is_redacted = any(
        entry.redacted for path in ReportFolder.paths_within(folder) for entry in ReportFolder(path).entries()
    )
    return Remembered(options | ({"redact": True} if is_redacted else {}))


class Run:
    """The --out of `run`, `screen`, `prepare` or `assess`, or a folder that `review` was given."""

    def __init__(self, path: Path) -> None:
        self.path, absolute = path, Path(os.path.abspath(path))
        above = absolute.parent
        if absolute.name in (DATA, REPORTS) and _is_dataset(above / DATA) and (above / REPORTS).is_dir():
            raise DsgError(f"{path} is only a part of the run {above}. Name the run.")
        if not self.is_one(path):
            raise DsgError(f"{path} holds no dataset or reports of DSG's. Name the --out of dsg run or dsg screen.")
        self.data = next(filter(_is_dataset, (path, path / DATA)), None)
        folders = list(filter(holds_reports, ReportFolder.paths_within(path)))
        # A lone dataset or folder of reports is locked by each change to it.
        self._lock = OutputFolder(path) if path not in (self.data, *folders) else None
        self.reports = [ReportFolder(folder, self._lock if self.data else None) for folder in folders]

    @staticmethod
    def is_one(path: Path) -> bool:
        if not os.path.isdir(path):
            return False
        return _is_dataset(path) or _is_dataset(path / DATA) or any(map(holds_reports, ReportFolder.paths_within(path)))

    @cached_property
    def dataset(self) -> StoredDataset | None:
        return StoredDataset.read(self.data) if self.data and find_manifest(self.data) else None

    @cached_property
    def origins(self) -> list[str]:
        """Of its source: where that first was, and where it last was."""
        first = [self.dataset.manifest.origin] if self.dataset else []
        return list(filter(None, [*first, Remembered.read(self.data).origin] if self.data else []))

    @cached_property
    def withdrawals(self) -> Withdrawals | None:
        """Reports from `assess` have no source that DSG reads by itself."""
        return Withdrawals(self.origins, self.data) if self.data else None

    def held(self) -> AbstractContextManager[object]:
        """Keeps other commands out."""
        return self._lock or nullcontext()

    def writing(self, folder: Path) -> AbstractContextManager[OutputFolder]:
        return nullcontext(self._lock) if self._lock and folder == self.path else OutputFolder(folder)

    def files(self) -> list[Path]:
        """Also behind links, since a model may have been moved to a larger disk."""
        inside = list(self.path.rglob("*"))
        linked = [path for link in inside if link.is_symlink() and link.is_dir() for path in link.rglob("*")]
        return sorted({*inside, *linked})

    def names(self, paths: Iterable[Path]) -> list[str]:
        return [path.relative_to(self.path).as_posix() for path in paths if os.path.lexists(path)]


@dataclass(frozen=True)
class Removal:
    """One thing that forgetting does, which can be listed before it is done, and done again after a kill."""

    what: str
    # For the list and the receipt: paths, ids and counts, and nobody's words.
    details: Sequence[str]
    carry_out: Callable[[], object]


class Holdings:
    """What one run holds of some people. Making it changes nothing."""

    def __init__(self, run: Run, names: Sequence[str]) -> None:
        self.run, self.names = run, names
        rows = run.dataset.interviews if run.dataset else []
        self.rows = [row for row in rows if row.person in names]
        self.staying = [row for row in rows if row.person not in names]
        self.in_reports = {reports: self._among(reports) for reports in run.reports}
        self.members = [*map(Member.of, self.rows), *(one for members in self.in_reports.values() for one in members)]
        self.ids = {member.id for member in self.members if member.is_present}

        # Theirs and everybody else's, with those that are only in a report.
        self.interviews, self.others = list(self.rows), list(self.staying)
        in_rows = {(row.id, row.fingerprint) for row in rows}
        for reports, members in self.in_reports.items():
            for member in reports.roster.present.values():
                if (member.id, member.fingerprint) not in in_rows and (report := reports.assessment_of(member.id)):
                    turns = [Turn(turn.text, turn.question) for turn in report.transcript]
                    side = self.interviews if member in members else self.others
                    side.append(Interview(turns, id=member.id, person=member.person))
        self._quotations = Quotations((one.texts for one in self.interviews), (one.dialogue for one in self.others))

    def knows(self, name: str) -> bool:
        return (
            any(member.person == name for member in self.members)
            or any(path.stem == name for path in self._waiting)
            or bool(self.run.withdrawals and self.run.withdrawals.has(name))
            or bool(self.run.dataset and name in self.run.dataset.manifest.excluded)
        )

    def removals(self) -> Iterator[Removal]:
        """In this order, so that what shows who they are outlasts the rest."""
        yield from self._models()
        yield from self._results()
        waiting = [path for path in self._waiting if self._may_be_theirs(path)]
        yield self._deletion("Dropped files that still wait on the review page, and are or may be theirs", waiting)
        for reports, members in self.in_reports.items():
            yield Removal(
                "Reports, corrections and dropped recordings, with their lines in the index and in screen.csv",
                self.run.names(reports.files_of(members)),
                partial(self._erase_reports, reports),
            )
        if data := self.run.data:
            yield self._deletion("Damaged copies of the dataset's files", list(data.glob("data/*.parquet.changed-*")))
            yield Removal("Rows of the dataset", [row.id for row in self.rows], partial(self._remove_rows, data))

    def strike_out(self) -> None:
        """Take them off the rosters, after which nothing more of theirs can be listed."""
        for reports, members in self.in_reports.items():
            with reports:
                reports.roster.strike_out(member.key for member in members)

    def files_left(self) -> list[str]:
        """Files that DSG did not write, or that were edited, and that hold their words or a row of theirs."""
        small = (path for path in self.run.files() if path.is_file() and path.stat().st_size <= LARGEST_SEARCHED_BYTES)
        contents = ((path, path.read_bytes()) for path in small)
        return self.run.names(
            path for path, content in contents if self._lists(content) or self._quotations.are_in(content)
        )

    def _among(self, reports: ReportFolder) -> list[Member]:
        """By their rows' words where those tell, since `assess` may have named an interview otherwise. Else by name."""
        reports.entries()
        for name, error in reports.unreadable.items() if not reports.roster.path.exists() else ():
            raise DsgError(f"{error} It may be theirs, so mend it first, or delete {name}.json and {name}.html.")
        theirs, others = ({row.fingerprint for row in side} for side in (self.rows, self.staying))
        rows = {(row.id, row.fingerprint) for row in self.rows}

        def is_theirs(member: Member) -> bool:
            if member.is_telling and (member.fingerprint in theirs) != (member.fingerprint in others):
                return member.fingerprint in theirs
            is_named = member.person in self.names and not reports.roster.has_lost_its_name(member)
            return is_named or (member.id, member.fingerprint) in rows

        unlisted = upgrade.unlisted_interviews(reports.path, self.names, reports.roster.members)
        departed = (Member(key, person, key=key, is_present=False) for key, person in unlisted)
        return [*filter(is_theirs, reports.roster.members.values()), *departed]

    def _deletion(self, what: str, paths: Sequence[Path]) -> Removal:
        return Removal(what, self.run.names(paths), lambda: list(map(delete, paths)))

    @cached_property
    def _waiting(self) -> list[Path]:
        folders = ReportFolder.paths_within(self.run.path)
        return [path for folder in folders for path in sorted(folder.glob(f"{UPLOADS}/.incoming-*/*/*"))]

    def _may_be_theirs(self, path: Path) -> bool:
        """Only a text can be seen to be somebody else's. The user still has the original of any."""
        if path.stem in {*self.names, *self.ids} or path.stat().st_size > LARGEST_SEARCHED_BYTES:
            return True
        return b"\0" in (content := path.read_bytes()) or self._quotations.are_in(content)

    def _models(self) -> Iterator[Removal]:
        files = self.run.files()
        begun = [
            path
            for path in files
            if re.fullmatch(r"[0-9a-f]{32}", path.name) and re.fullmatch(r".+\.unfinished|fits", path.parent.name)
        ]
        folders = sorted({path.parent for path in files if path.name in ("config.json", RECORD)})
        models = [folder for folder in folders if set(begun).isdisjoint(folder.parents)]
        trained = [
            model
            for model in models
            if model.parent.name != FOLDS
            and "config.json" in OutputFolder(model)
            # A model and its folds go together.
            and any(map(self._was_trained_on, [model, *(fold for fold in models if fold.parent == model / FOLDS)]))
        ]
        what = "Models that were, or may have been, trained on them"
        yield Removal(what, self.run.names(trained), lambda: list(map(self._remove_model, trained)))
        yield self._deletion("Unfinished trainings", begun)

    def _was_trained_on(self, model: Path) -> bool:
        """A model of this source counts unless all that it saw is accounted for: their words may since have changed."""
        record, seen = read_record(model), TrainedInterviews.read(model)
        is_half_removed = not (model / "model.safetensors").exists()
        if record is None or is_half_removed or (seen and any(map(seen.role_of, self.interviews))):
            return True
        # All that a downloaded or fine-tuned model knows: one digest for each split.
        trained, without_them = set(record.data.people_digests.values()), _split_digests(self.others)
        if trained & _split_digests([*self.others, *self.interviews]) - without_them:
            return True
        if record.data.origin not in self.run.origins:
            return False
        if seen:
            return not seen.trained | seen.calibrated <= set(map(interview_digest, self.others))
        return not trained <= without_them

    def _remove_model(self, model: Path) -> None:
        with self.run.writing(model) as files:
            # The card may hold what the user wrote, and holds nothing of any one person.
            names = sorted(set(files.recorded()) - {CARD}, key=lambda name: name != "model.safetensors")
            for copy in [copy for name in names for copy in files.changed_copies(name)]:
                copy.unlink()
            files.remove([CARD])
            files.remove(names, keep_changed=False)

    def _results(self) -> Iterator[Removal]:
        """Evaluations of this source, and exported labels."""
        for folder in sorted({path.parent for path in self.run.files() if path.suffix == ".csv"}):
            out = OutputFolder(folder)
            of_this_source = {name for source in ("", *self.run.origins) for name in out.names(source)}
            for names in (sorted(of_this_source & set(evaluation.FILES)), list(filter(out.written, TABLES))):
                if tables := {name for name in names if self._lists((folder / name).read_bytes())}:
                    # The tables that show them go last.
                    removal = partial(self._remove, folder, sorted(names, key=tables.__contains__))
                    yield Removal("Results that include them", self.run.names(folder / name for name in names), removal)

    def _remove(self, folder: Path, names: Collection[str]) -> None:
        with self.run.writing(folder) as out:
            out.remove(names)

    def _lists(self, content: bytes) -> bool:
        """Whether it is a table with a row of theirs. A spreadsheet's guard against formulas may precede a name."""
        if not re.match(r"(.*,)?(id|person),", content[:1000].decode("utf-8-sig", "replace")):
            return False
        wanted = {"id": self.ids, "person": set(self.names)}
        with suppress(csv.Error):
            rows = csv.DictReader(io.StringIO(content.decode("utf-8-sig", "replace")))
            cells = ((row.get(column) or "", names) for row in rows for column, names in wanted.items())
            return any(cell in names or cell.removeprefix("'") in names for cell, names in cells)
        return False

    def _erase_reports(self, reports: ReportFolder) -> None:
        with reports:
            reports.erase(self.in_reports[reports])
        with self.run.writing(self.run.path) as out:
            out.remove([upgrade.RUN_LISTING], keep_changed=False)

    def _remove_rows(self, data: Path) -> None:
        stored = self.run.dataset
        with self.run.writing(data) as folder:
            if stored is None or not self.staying:
                folder.remove([CARD], keep_changed=False)
                remove_rows(folder)
                return
            theirs = {*self.names, *(member.id for member in self.members if not member.is_present)}
            excluded = [name for name in stored.manifest.excluded if name not in theirs]
            if self.rows or excluded != stored.manifest.excluded:
                withdrawn = stored.manifest.withdrawn + len({row.person for row in self.rows})
                manifest = replace(stored.manifest, prepared="", excluded=excluded, withdrawn=withdrawn)
                write_dataset(self.staying, manifest, folder)
            else:
                # A kill may have left the files that the card no longer names.
                remove_rows(folder, keeping=stored.manifest)


def _split_digests(interviews: Sequence[Interview]) -> set[str]:
    return {people_digest([interview for interview in interviews if interview.split == split]) for split in SPLITS}
