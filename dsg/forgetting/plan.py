"""Finds all that a run and the cache hold of some people, and then removes it."""

import json
from collections.abc import Sequence

from datasets_dsg.folder import find_manifest
from datasets_dsg.record import Interview
from datasets_dsg.runtime.owners import claimed_by, owner_of, study_member
from datasets_dsg.withdrawn import Withdrawn
from modeling_dsg.errors import DsgError

from ..assessment.record import Assessment
from ..dataset import DatasetFolder
from ..report.corrections import CorrectionStore
from . import files
from .cache import cache_removals
from .people import People, interview_in
from .receipt import Receipt
from .target import Target


class Forgetting:
    """Making one removes nothing. Use it inside `with run.held()`."""

    def __init__(self, run: Target, names: Sequence[str]) -> None:
        self.run = run
        self._dataset = DatasetFolder(run.data) if find_manifest(run.data) else None
        self._origins = [self._dataset.manifest.origin] if self._dataset else []
        self._withdrawn = Withdrawn.read(run.data, *self._origins)
        self.people = self._find(list(dict.fromkeys(names)))
        # What shows who they are goes last, so that the same command finishes an interrupted removal.
        self.removals = [
            *cache_removals(self.people),
            *files.model_removals(run, self.people),
            *files.evaluation_removals(run, self.people),
            *files.report_removals(run, self.people),
            *(files.row_removals(run, self._dataset, self.people) if self._dataset else ()),
        ]

    def carry_out(self) -> Receipt:
        withdrawn = self._withdrawn
        for name in self.people.names:
            withdrawn = withdrawn.adding(name, [own.id for own in self.people.interviews if own.person == name])
        if self._dataset:
            withdrawn.write(self.run.data, *self._origins)
        for removal in self.removals:
            removal.carry_out()
        receipt = Receipt(self.people, self.removals, files.files_left(self.run, self.people), self._servers())
        with self.run.writing(self.run.path) as out:
            out.write(receipt.name, receipt.markdown())
        return receipt

    def _find(self, names: list[str]) -> People:
        rows = self._dataset.interviews if self._dataset else []
        known = {(own.id, owner_of(own.texts)) for own in rows}
        self.run.reports.entries()
        for name, error in self.run.reports.unreadable.items():
            raise DsgError(f"{error} It may be theirs, so mend it first, or delete {name}.json and {name}.html.")
        reported = [interview_in(Assessment.read(path)) for path in self.run.reports.paths()]
        interviews = [*rows, *(own for own in reported if (own.id, owner_of(own.texts)) not in known)]
        for name in names:
            self._check_known(name, interviews)
        # A report of release 0.1 names no person, and `assess` may have given their interview another name.
        ids = {own.id for own in interviews if own.person in names}
        words = {owner_of(own.texts) for own in interviews if own.id in ids}
        ids |= {own.id for own in reported if owner_of(own.texts) in words} - {own.id for own in rows}
        theirs, others = ([own for own in interviews if (own.id in ids) == wanted] for wanted in (True, False))
        return People(names, "".join(self._origins), theirs, others)

    def _check_known(self, name: str, interviews: Sequence[Interview]) -> None:
        person = next((own.person for own in interviews if own.id == name), name)
        if person != name:
            raise DsgError(f"{name} is one interview of {person}. Name the person, whose interviews all go.")
        if not (
            any(own.person == name for own in interviews)
            or self._withdrawn.covers(name)
            or CorrectionStore(self.run.reports.path).files_of([name])
            or len(claimed_by([study_member("".join(self._origins), name)])) > 1
            or (self._dataset and name in self._dataset.manifest.excluded)
        ):
            alike = sorted({own.person for own in interviews if own.person.casefold() == name.casefold()})
            advice = f"Did you mean {alike[0]}?" if alike else "Name people as the person column of screen.csv does."
            raise DsgError(f"{self.run.path} has no person {name}, and nothing was removed. {advice}")

    def _servers(self) -> list[str]:
        records = {own.summaries.summarized_by for own in self.people.interviews if own.summaries}
        return sorted({name for own in records if (name := json.loads(own)["llm"]["name"]).startswith("openai")})


def readmit(run: Target, names: Sequence[str]) -> None:
    """Let later runs read these people from the source again."""
    data = run.data
    origins = [manifest.origin] if (manifest := find_manifest(data)) else []
    withdrawn = Withdrawn.read(data, *origins)
    for name in names:
        if withdrawn.without(name) == withdrawn:
            raise DsgError(f"{name} was not forgotten in {run.path}, and nothing was changed. Check its receipts.")
        withdrawn = withdrawn.without(name)
    withdrawn.write(data, *origins)
