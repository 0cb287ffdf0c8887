"""Recognises what a source holds, and reads it into a dataset folder, which remembers how that was done."""

import json
import logging
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from modeling_dsg.errors import DsgError, check_format
from modeling_dsg.scales import load_scale

from .attribution import Attribution
from .corpora import BUILDERS, CORPORA, InterviewBuilder
from .corpora.archives import is_archive
from .corpora.base import FaultyInterviews, origin_of, redactor
from .corpora.study import labels_file
from .corpora.table import is_table
from .folder import Manifest, StoredDataset, check_writable, damaged_file, find_manifest, listed_ids, write_dataset
from .likeness import is_telling, resembles
from .options import ReadOptions
from .outputs import OutputFolder, write_private
from .read.files import walk
from .read.roles import hidden_speakers
from .reading import existing
from .record import Interview
from .runtime.store import VERSIONS, Store, cache_folder, digest, person_key
from .withdrawals import Withdrawals

REMEMBERED = ".dsg-reading"
REMEMBERED_FORMAT = 3
SPEAKER_OPTIONS = ("participant", "interviewer", "participant_only", "participant_channel")
# Options that make sense only together: to give one of a group is to replace them all.
_GROUPS = (SPEAKER_OPTIONS, ("scale", "score_column", "item_columns", "items_from"))
_FOR_ONE_COMMAND = ("exclude", "needs_labels", "asr", "audio", "video", "unvoiced", "speakers_swapped", "reassigned")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Remembered:
    """How a dataset was last read. It lies beside the card and not in it, since the card may be pushed."""

    # Fields of `ReadOptions`.
    options: dict[str, Any] = field(default_factory=dict)
    # Digests of the source's path, and of the state of its files.
    origin: str = ""
    files: str = ""
    format_version: int = REMEMBERED_FORMAT

    @classmethod
    def read(cls, folder: Path) -> "Remembered":
        path, manifest = folder / REMEMBERED, find_manifest(folder)
        try:
            remembered = cls(**json.loads(path.read_bytes())) if path.is_file() else cls()
        except (ValueError, TypeError):
            raise DsgError(f"{path} is damaged. Delete it, and give the options for reading once more.") from None
        check_format(remembered.format_version, REMEMBERED_FORMAT, path)
        return (
            replace(remembered, options=remembered.options | {"redact": True})
            if manifest and manifest.redacted
            else remembered
        )

    def write(self, folder: Path) -> None:
        write_private(folder / REMEMBERED, json.dumps(asdict(self), indent=1))

    def completing(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given options, with the remembered ones that they do not replace. Nothing switches redaction off."""
        replaced = {name for group in _GROUPS if given.keys() & set(group) for name in group}
        kept = {name: value for name, value in self.options.items() if name not in replaced}
        return kept | dict(given) | ({"redact": True} if kept.get("redact") else {})


def _to_remember(options: ReadOptions) -> dict[str, Any]:
    usual, used = asdict(ReadOptions()), asdict(options)
    chosen = {name: value for name, value in used.items() if name not in _FOR_ONE_COMMAND and value != usual[name]}
    # The next command may run in another directory.
    if options.scale:
        chosen["scale"] = load_scale(options.scale).reference
    if options.layout and Path(options.layout).is_file():
        chosen["layout"] = str(Path(options.layout).resolve())
    return chosen | hidden_speakers(options)


@dataclass(frozen=True)
class Prepared:
    """A source as it was just read."""

    dataset: StoredDataset
    options: ReadOptions
    # By id.
    attributions: dict[str, Attribution]
    recordings: dict[str, Path | None]
    # By path below the source, why a file was not read.
    unread: dict[str, str]
    # These have no turns, and are not in the dataset.
    unreadable: Sequence[Interview] = ()
    faults: FaultyInterviews | None = None


def recognise(source: Path) -> str:
    if is_archive(source) and source.is_file():
        raise DsgError(f"{source} is an archive. Name the folder that holds the archives and the label files.")
    if is_table(source):
        return "table"
    if labels_file(source):
        return "study"
    if find_manifest(source):
        raise DsgError(f"{source} is a dataset that DSG has prepared. Name the table or folder that it was made from.")
    files = walk(source)
    found = [builder.corpus for builder in CORPORA if builder.recognises(files)]
    if len(found) > 1:
        raise DsgError(f"{source} holds {' and '.join(found)}. Name one corpus's folder, or choose with --corpus.")
    return found[0] if found else "study"


def prepare(source: str | Path, out: str | Path, corpus: str | None = None, **options: Any) -> Manifest:
    """Read a source into the dataset folder `out`, unless that already holds the same. Options are `ReadOptions`."""
    return read_source(source, out, corpus, **options).dataset.manifest


def read_source(
    source: str | Path, out: str | Path, corpus: str | None = None, past_faults: bool = False, **options: Any
) -> Prepared:
    """As `prepare`. With `past_faults`, whatever can be read is kept, and the faults are returned and not raised."""
    source, out = existing(source), Path(out).expanduser()
    check_writable(out)
    corpus = corpus or recognise(source)
    if corpus not in BUILDERS:
        raise DsgError(f"There is no --corpus {corpus}. Choose one of: {', '.join(BUILDERS)}.")
    if is_table(source) != (corpus == "table"):
        raise DsgError(f"{source}: --corpus {corpus} reads {'one file' if corpus == 'table' else 'a folder'}.")
    # `datasets` leaves a lock file in a builder's cache.
    with OutputFolder(out) as folder, tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        earlier, remembered = find_manifest(out), Remembered.read(out)
        completed = remembered.completing(options)
        if recalled := [f"--{name.replace('_', '-')}" for name in completed if name not in options]:
            logger.info("As before in %s: %s", out, ", ".join(recalled))
        origin = earlier.origin if earlier else origin_of(source)
        withdrawals = Withdrawals([origin, origin_of(source)], out)
        builder = BUILDERS[corpus](source, scratch, origin, withdrawals, **completed)
        stored = StoredDataset.read(out) if earlier and not damaged_file(out, earlier) else None
        recordings = {entry.label.id: entry.recording for entry in builder.entries}
        if stored and stored.manifest.prepared == builder.sources:
            recalled_speakers, ids = builder.recall_attributions(), [interview.id for interview in stored.interviews]
            attributions = {name: recalled_speakers[name] for name in ids if name in recalled_speakers}
            return Prepared(stored, builder.options, attributions, recordings, builder.unread)

        interviews, messages = builder.read_all()
        faults = FaultyInterviews(messages, len(interviews)) if messages else None
        readable = [interview for interview in interviews if interview.turns]
        if faults and not (past_faults and readable):
            raise faults
        if earlier and not _is_same_study(builder, readable, stored, earlier, remembered):
            raise DsgError(
                f"{out} holds a dataset of another source, or of other people, which DSG will not replace. "
                "Choose another --out."
            )
        if builder.withdrawn:
            logger.info("Left out, since they withdrew (dsg forget): %s", listed_ids(list(builder.withdrawn)))
        _note_versions(builder, readable)
        Remembered(_to_remember(builder.options), origin_of(source), builder.files_digest).write(out)
        manifest = _manifest(builder, "" if faults else builder.sources, earlier.summarized if earlier else "")
        dataset = write_dataset(_with_earlier_steps(readable, stored.interviews if stored else []), manifest, folder)
    attributions = {interview.id: interview.attribution for interview in readable if interview.attribution}
    unreadable = [interview for interview in interviews if not interview.turns]
    return Prepared(dataset, builder.options, attributions, recordings, builder.unread, unreadable, faults)


def _note_versions(builder: InterviewBuilder, interviews: Sequence[Interview]) -> None:
    """So that `forget` finds what the cache has of any earlier words, and later readings leave these files shut."""
    files = {entry.label.id: entry.files_digest for entry in builder.entries}
    Store(VERSIONS).file(
        (person_key(builder.origin, interview.person), version)
        for interview in interviews
        for version in filter(None, (interview.fingerprint, files[interview.id]))
    )


def _is_same_study(
    builder: InterviewBuilder,
    interviews: Sequence[Interview],
    stored: StoredDataset | None,
    earlier: Manifest,
    remembered: Remembered,
) -> bool:
    """It may have been moved, corrected, cut or added to. A path shows nothing: each export gets the same name."""
    is_same_place = origin_of(builder.source) in (earlier.origin, remembered.origin)
    if builder.files_digest == remembered.files:
        return True
    if stored is None or (is_same_place and earlier.simulated and builder.simulated):
        return is_same_place
    speakers, by_person = defaultdict(set), defaultdict(list)
    for before in stored.interviews:
        speakers[before.fingerprint].add(before.person)
        by_person[before.person].append(before)

    def was_there(interview: Interview) -> bool:
        said_by = speakers[interview.fingerprint]
        if interview.person in said_by or (said_by and is_telling(interview.texts)):
            return True
        return is_same_place and any(
            resembles(interview.texts, before.texts, [turn.question for turn in before.turns])
            for before in by_person[interview.person]
        )

    return 2 * sum(map(was_there, interviews)) >= min(len(interviews), len(stored.interviews))


def _with_earlier_steps(interviews: Sequence[Interview], earlier: Sequence[Interview]) -> list[Interview]:
    """The same words keep their findings and summaries, under whatever id and label they now stand."""

    def words(interview: Interview) -> str:
        return digest(interview.dialogue, list(map(asdict, interview.set_aside)))

    known, carried = {words(interview): interview for interview in earlier}, []
    for interview in interviews:
        before = known.get(words(interview), interview)
        summaries = before.summaries if before.scale == interview.scale else None
        carried.append(replace(interview, findings=before.findings, summaries=summaries))
    return carried


def _manifest(builder: InterviewBuilder, prepared: str, summarized: str) -> Manifest:
    return Manifest(
        corpus=builder.corpus,
        scale=builder.scale.reference,
        simulated=builder.simulated,
        features=builder.features_used,
        splits_given=builder.splits_given,
        caveat=builder.caveat,
        excluded=builder.excluded,
        origin=builder.origin,
        prepared=prepared,
        summarized=summarized,
        withdrawn=max(len(builder.withdrawn), len(builder.withdrawals.of_dataset)),
        redacted=redactor().description if builder.options.redact else "",
        notes=builder.notes,
    )
