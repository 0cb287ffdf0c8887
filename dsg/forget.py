"""`dsg forget`: note the withdrawal, delete what runs and the cache list under the person, and derive the rest again.

The rosters lose the person last of all. So after a kill at any point, the same command finds all that is left.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

from datasets_dsg import upgrade
from datasets_dsg.corpora import BUILDERS
from datasets_dsg.runtime.cache import open_job_keys
from datasets_dsg.runtime.store import REPLIES, VERSIONS, Store, cache_folder, person_key, personal_stores
from datasets_dsg.summaries.summarizer import file_first_replies
from datasets_dsg.withdrawals import Withdrawal
from modeling_dsg.errors import DsgError

from .report.folder import delete
from .store import Holdings, Removal, Run

RECEIPTS = "receipts"
_OUT_OF_REACH = (
    "Runs, datasets and reports from the same source that this command did not name.",
    "Models and results that were written outside this folder. Delete them, or make them again.",
    "Whatever was copied, exported, backed up, or pushed to the Hub, and the cache of any other machine or user.",
    "The Hugging Face cache, if the dataset was opened with `load_dataset`.",
    "Blocks of the disk that held the deleted files, until the system overwrites them.",
)


class Forgetting:
    """Making one removes nothing. Use it while the runs are `held`."""

    def __init__(self, runs: Sequence[Run], names: Sequence[str]) -> None:
        self.holdings = [Holdings(run, names) for run in runs]
        interviews = [interview for held in self.holdings for interview in (*held.interviews, *held.others)]
        upgrade.refile_replies({interview.fingerprint: interview.texts for interview in interviews})
        file_first_replies(interviews)
        # The list of their versions is cleared last, since the others' entries are found from it.
        self._stores = sorted(personal_stores(), key=lambda store: store.name == VERSIONS)
        self._known = {held: [name for name in names if self._knows(held, name)] for held in self.holdings}
        for name in names:
            if not any(name in known for known in self._known.values()):
                raise DsgError(self._why_unknown(name))
        self.holdings = [held for held in self.holdings if self._known[held]]
        self._in_cache = list(self._cache_removals())
        self._in_runs = {held: list(held.removals()) for held in self.holdings}

    def describe(self) -> str:
        places = {f"In {held.run.path}": removals for held, removals in self._in_runs.items()}
        lines = []
        for place, removals in (places | {f"In the cache, {cache_folder()}": self._in_cache}).items():
            listed = [f"  {removal.what}\n    {'; '.join(removal.details)}" for removal in removals if removal.details]
            lines += [f"{place}:", *(listed or ["  nothing, since nothing of theirs is left"])]
        return "\n".join(lines)

    def carry_out(self) -> list["Receipt"]:
        for held in self.holdings:
            self._note_withdrawals(held)
        for removal in self._in_cache:
            removal.carry_out()
        receipts = []
        for held, removals in self._in_runs.items():
            for removal in removals:
                removal.carry_out()
            receipts.append(Receipt(held, self._known[held], [*removals, *self._in_cache], held.files_left()))
            with held.run.writing(held.run.path) as out:
                out.write(receipts[-1].name, receipts[-1].markdown())
            held.strike_out()
        return receipts

    def _note_withdrawals(self, held: Holdings) -> None:
        if withdrawals := held.run.withdrawals:
            for name in self._known[held]:
                members = [member for member in held.members if member.person == name]
                interviews = [interview for interview in held.interviews if interview.person == name]
                files = Store(VERSIONS).keys_of(person_key(origin, name) for origin in held.run.origins)
                withdrawals.add(Withdrawal.of(name, members, interviews, held.others, files))

    def _knows(self, held: Holdings, name: str) -> bool:
        """Someone who was read by a command that then failed is known to the cache alone."""
        owners = [person_key(origin, name) for origin in held.run.origins]
        receipts = (path.read_text("utf-8", "replace") for path in held.run.path.glob(f"{RECEIPTS}/*.md"))
        return (
            held.knows(name)
            or any(store.keys_of(owners) for store in self._stores)
            or any(re.search(f"(?m)^- People: .*{re.escape(_as_text(name))}", receipt) for receipt in receipts)
        )

    def _why_unknown(self, name: str) -> str:
        everybody = [interview for held in self.holdings for interview in held.others]
        if person := next((one.person for one in everybody if one.id == name), None):
            return f"{name} is one interview of {person}. Name the person, whose interviews all go."
        alike = sorted({one.person for one in everybody if one.person.casefold() == name.casefold()})
        advice = f"Did you mean {alike[0]}?" if alike else "Name people as the person column of screen.csv does."
        where = self.holdings[0].run.path if len(self.holdings) == 1 else "Each of these runs"
        return f"{where} has no person {name}, and nothing was removed. {advice}"

    def _cache_removals(self) -> Iterator[Removal]:
        people = [
            person_key(origin, name) for held in self.holdings for origin in held.run.origins for name in held.names
        ]
        words = {version for held in self.holdings for member in held.members for version in member.fingerprints}
        words |= Store(VERSIONS).keys_of(people)
        # Somebody who said just the same has the same entries, and must not pay for them again.
        shared = words & {interview.fingerprint for held in self.holdings for interview in held.others}
        doomed: dict[Store, set[str]] = {}
        details = []
        for store in self._stores:
            theirs = (store.keys_of(words) - store.keys_of(shared)) | store.keys_of(people)
            unfiled = store.unfiled_keys()
            if store.name == REPLIES and theirs & open_job_keys():
                raise DsgError(
                    "A batch job that holds their words is still with the LLM's service, and its replies would bring "
                    "them back. Run the command that started it again, which collects and deletes it, and then run "
                    "dsg forget."
                )
            counts = {"of theirs": theirs, "that are filed under nobody, and so may be theirs": unfiled}
            if listed := ", and ".join(f"{len(keys):,} {title}" for title, keys in counts.items() if keys):
                details.append(f"{store.path.name}: {listed}")
            doomed[store] = theirs | unfiled
        # Also a store with nothing to remove: its free pages can hold entries that an earlier release replaced.
        yield Removal("Entries of the cache", details, partial(_clear, doomed))
        copies = _working_copies()
        yield Removal("Working copies of datasets and models", list(map(str, copies)), partial(_delete_all, copies))


def _clear(keys_by_store: dict[Store, set[str]]) -> None:
    for store, keys in keys_by_store.items():
        store.remove(keys)


def _working_copies() -> list[Path]:
    """What a builder's `download_and_prepare` wrote, and what a killed `prepare` or `push` left."""
    built = [builder.__module__.rpartition(".")[2] for builder in BUILDERS.values()]
    staged = ("data/*-????????????????.parquet", "modeling_dsg.py", "*/modeling_dsg.py", ".dsg-lock")
    scratch = [
        folder
        for folder in sorted(cache_folder().glob("tmp????????/"))
        if any(next(folder.glob(pattern), None) for pattern in (*built, *staged))
    ]
    with_rows = [
        path for name in built for path in cache_folder().glob(f"datasets/{name}") if any(path.rglob("*.arrow"))
    ]
    return with_rows + scratch


def _delete_all(folders: Iterable[Path]) -> None:
    for folder in folders:
        # What marks a folder as DSG's goes after the rows.
        for path in [*folder.rglob("*.parquet"), *folder.rglob("*.safetensors"), folder]:
            delete(path)


def readmit(runs: Sequence[Run], names: Sequence[str]) -> None:
    """Let later runs read these people from the source again."""
    lists = [run.withdrawals for run in runs if run.withdrawals]
    for name in names:
        if not any(withdrawals.has(name) for withdrawals in lists):
            where = " or ".join(str(run.path) for run in runs)
            raise DsgError(f"{name} was not forgotten in {where}, and nothing was changed. Check the receipts.")
    for withdrawals in lists:
        for name in names:
            withdrawals.lift(name)


def _as_text(text: str) -> str:
    return "`{}`".format(" ".join(text.replace("`", "'").split()))


def _bullets(lines: Iterable[str], indent: str = "") -> str:
    return "\n".join(f"{indent}- {line}" for line in lines)


@dataclass(frozen=True)
class Receipt:
    """The record of a removal, for an ethics board. It names people by their ids, and quotes nobody."""

    held: Holdings
    people: Sequence[str]
    removals: Sequence[Removal]
    # Files of the run that still hold their words or a row of theirs.
    left: Sequence[str]
    time: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def run(self) -> Path:
        return self.held.run.path

    @property
    def name(self) -> str:
        return f"{RECEIPTS}/forgotten-{self.time:%Y%m%d-%H%M%S-%f}.md"

    @property
    def source_note(self) -> str:
        later = ", and later runs leave these people out" if self.held.run.withdrawals else ""
        return f"The source files are unchanged{later}."

    def markdown(self) -> str:
        removed = [f"{one.what}\n{_bullets(map(_as_text, one.details), '  ')}" for one in self.removals if one.details]
        records = {interview.summaries.summarized_by for interview in self.held.interviews if interview.summaries}
        servers = sorted(
            {name for record in records if (name := json.loads(record)["llm"]["name"]).startswith("openai")}
        )
        sent = [f"What the server of {_as_text(name)} has kept of the text that it was sent." for name in servers]
        facts = [
            f"People: {', '.join(map(_as_text, self.people))}",
            f"Interviews: {len({member.id for member in self.held.members})}",
            f"Time: {self.time:%Y-%m-%d %H:%M:%S} UTC",
            f"By: dsg forget, version {version('dsg')}",
        ]
        paragraphs = [
            "# Receipt: withdrawal of consent",
            _bullets(facts),
            "## Removed",
            _bullets(removed) or "Nothing of theirs was left to remove.",
            "The cache's databases were rebuilt, so that their free pages hold nothing. Other people's reports stay. "
            "Their estimates, and any table of ablations, rest on the earlier models until they are made again.",
            "## Search afterwards",
            self._search(),
            "## Beyond this command's reach",
            _bullets([self.source_note, *sent, *_OUT_OF_REACH]),
        ]
        return "\n\n".join(paragraphs) + "\n"

    def _search(self) -> str:
        if self.left:
            heading = (
                "These files still hold their words or a row of theirs. DSG did not write them, or they were edited:"
            )
            return f"{heading}\n\n{_bullets(map(_as_text, self.left))}"
        if not self.held.interviews:
            return "No file in the folder holds a row of theirs. Their words were no longer here to search for."
        return "No file in the folder holds a row of theirs, or in plain text a sentence that only they said."
