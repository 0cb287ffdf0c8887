"""What all builders share: splits by person, parallel and resumable reading, and the dataset's rows."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import datasets
import numpy as np
from tqdm.auto import tqdm

from modeling_dsg.errors import DsgError
from modeling_dsg.scales import Scale

from ..attribution import Attribution
from ..options import ReadOptions
from ..read.frames import VOICED_ONLY
from ..read.labels import number_visits
from ..record import FRAME_MODALITIES, ROWS_PER_WRITE, SPLITS, Interview, Label, Steps, interview_features
from ..recordings.files import EXTRACTOR, is_own_voice
from ..runtime.owners import claim, owner_of
from ..runtime.pretrained import file_stamp, public_name
from ..runtime.store import cache_folder, digest
from ..splits import assign_splits
from ..withdrawn import Withdrawn
from .cache import CacheEntry

if TYPE_CHECKING:
    from ..redaction import Redactor

# Raise it when the same files and options would give other rows.
VERSION = 2
MAX_WORKERS = 8
MOST_FAULTS_LISTED = 200
# These choose labels or people, or come after reading, so an interview that is read already stays valid.
_NOT_FOR_READING = (
    *("exclude", "redact", "needs_labels", "scale", "id_column", "score_column", "item_columns"),
    *("person_column", "visit_column", "split_column", "gender_column"),
)
logger = logging.getLogger(__name__)


@dataclass
class Entry:
    """One interview of a source. Its `files` key the cache; `read` is None if the interview is missing."""

    label: Label
    read: Callable[[ReadOptions], Interview] | None = None
    files: Sequence[Path] = ()
    fault: str = ""
    # The participant's name in this interview alone.
    participant: str = ""
    simulated: bool = False
    transcribes: bool = False
    # The recording whose clock the turns follow.
    recording: Path | None = None


@dataclass
class Contents:
    scale: Scale
    entries: list[Entry]
    label_files: list[Path]
    # What the source holds that is no interview.
    notes: list[str] = field(default_factory=list)
    # By path below the source, why a file was not read. Paths can hold names, so these are only for the terminal.
    unread: dict[str, str] = field(default_factory=dict)


class FaultyInterviews(DsgError):
    """All of a source's faults at once. `faults` has the message for each id."""

    def __init__(self, faults: Mapping[str, str], total: int) -> None:
        self.faults = dict(faults)
        messages, ids = list(dict.fromkeys(faults.values())), " ".join(map(_quoted, faults))
        if len(faults) == 1:
            super().__init__(f"{messages[0]} To go on without this interview, pass --exclude {ids}.")
            return
        listed = [f"- {message}" for message in messages[:MOST_FAULTS_LISTED]]
        if len(faults) > MOST_FAULTS_LISTED:
            remedy = "Mend these, and run again to see any others."
        else:
            remedy = "Mend them." if len(faults) == total else f"To go on without them, pass --exclude {ids}"
        super().__init__("\n".join([f"{len(faults)} of {total} interviews cannot be read:", *listed, remedy]))


def redactor() -> "Redactor":
    from ..redaction import shared_redactor  # Slow to import.

    return shared_redactor()


def _quoted(name: str) -> str:
    return name if name.replace("_", "").replace("-", "").isalnum() else f'"{name}"'


@dataclass
class InterviewConfig(datasets.BuilderConfig):
    # `datasets` keys its cache by the config alone, so the config must change when the sources do.
    sources: str = ""


class InterviewBuilder(datasets.GeneratorBasedBuilder):
    """Use as `Builder(source, **options).build()`, with the fields of `ReadOptions` as options."""

    BUILDER_CONFIG_CLASS = InterviewConfig
    # Rows wait in memory until they are written, and one with CNN features takes megabytes.
    DEFAULT_WRITER_BATCH_SIZE = ROWS_PER_WRITE
    corpus: ClassVar[str]
    # The name of a published corpus. A user's own data has none.
    title: ClassVar[str] = ""
    # Whether each user needs a licence for the rows, which then never go public. Opting out must be deliberate.
    licensed: ClassVar[bool] = True
    # By other corpus, the ids that are the same people there.
    shared_ids: ClassVar[dict[str, range]] = {}
    # The choices for --audio and --video, default first.
    feature_sets: ClassVar[dict[str, tuple[str, ...]]] = {}
    # What a reader of the card or of a report must know about this source.
    caveat: ClassVar[str] = ""

    @classmethod
    def recognises(cls, files: Sequence[Path]) -> bool:
        """Whether a folder with these files, at any depth, is this corpus."""
        return False

    @classmethod
    def find_interview(cls, path: Path, files: Sequence[Path], options: ReadOptions) -> Entry | None:
        """The interview, if the path is one participant's folder or file of this corpus. `dsg assess` reads it."""
        return None

    def list_contents(self) -> Contents:
        """Read the labels and find each interview's files."""
        raise NotImplementedError

    def __init__(
        self,
        source: str | Path,
        cache_dir: str | Path | None = None,
        withdrawn: Withdrawn | None = None,
        **options: Any,
    ) -> None:
        self.source = Path(source).expanduser()
        self.options = ReadOptions(**options)
        self.features_used = self.choose_features(self.options)
        contents, withdrawn = self.list_contents(), withdrawn or Withdrawn({})
        self.scale, self.notes = contents.scale, contents.notes
        self.entries = self._included(contents.entries, withdrawn)
        self.simulated = self._is_simulated()
        sound = [entry.label for entry in self.entries if not entry.fault]
        self.splits_given = assign_splits(sound)
        number_visits(sound)
        self.transcribes = any(entry.transcribes for entry in self.entries)
        self.attributions: dict[str, Attribution] = {}
        # By id, what stands for the interview's words, before and after redaction.
        self.owners: dict[str, set[str]] = {}
        self._texts: dict[str, Interview] = {}

        files = contents.label_files + [path for entry in self.entries for path in entry.files if path.exists()]
        chosen = asdict(self.options) | {"needs_labels": None, "scale": self.scale.reference}
        chosen |= {"exclude": sorted(self.options.exclude)} | ({} if self.transcribes else {"asr": ""})
        steps = [VERSION, withdrawn.key, self.options.redact and redactor().key]
        listed = [(entry.label.id, entry.fault) for entry in self.entries]
        self.sources = digest(
            steps, self.corpus, chosen, list(map(file_stamp, files)), listed, self.notes, self.simulated
        )
        super().__init__(cache_dir=str(cache_dir or cache_folder() / "datasets"), sources=self.sources)

    def _included(self, entries: list[Entry], withdrawn: Withdrawn) -> list[Entry]:
        known = {name for entry in entries for name in (entry.label.id, entry.label.person)}
        if unknown := sorted(name for name in set(self.options.exclude) - known if not withdrawn.covers(name)):
            raise DsgError(f"{self.source} has no id {', '.join(unknown)}. Check --exclude.")
        gone = {
            entry.label.person or entry.label.id
            for entry in entries
            if withdrawn.covers(entry.label.id, entry.label.person)
        }
        staying = [entry for entry in entries if (entry.label.person or entry.label.id) not in gone]
        self.withdrawn = max(len(gone), len(withdrawn.people))
        if gone:
            logger.info("%d interviews left out: consent withdrawn (dsg forget)", len(entries) - len(staying))
        # An id goes before a person of the same name.
        ids = {entry.label.id for entry in entries} & set(self.options.exclude)
        people = set(self.options.exclude) - ids
        self.excluded = sorted(
            entry.label.id for entry in staying if entry.label.id in ids or entry.label.person in people
        )
        left_out = set(self.excluded)
        if not (included := [entry for entry in staying if entry.label.id not in left_out]):
            raise DsgError(f"{self.source} holds no interviews.")
        for entry in included:
            if not entry.fault and entry.read is None:
                entry.fault = f"{entry.label.place}: id {entry.label.id} has a label but no interview in {self.source}."
        return included

    def _is_simulated(self) -> bool:
        present = [entry for entry in self.entries if entry.read]
        simulated = [entry.label.id for entry in present if entry.simulated]
        if 0 < len(simulated) < len(present):
            real = next(entry.label.id for entry in present if not entry.simulated)
            raise DsgError(
                f"{self.source} mixes simulated interviews, such as {simulated[0]}, with real ones, such as {real}. "
                f"Move the simulated ones away, or pass --exclude {' '.join(map(_quoted, simulated))}"
            )
        return bool(simulated)

    @classmethod
    def choose_features(cls, options: ReadOptions) -> dict[str, str]:
        chosen = {}
        for modality in FRAME_MODALITIES:
            choices = (*cls.feature_sets.get(modality, ("files",)), "none")
            chosen[modality] = (getattr(options, modality) or choices[0]).casefold()
            if chosen[modality] not in choices:
                raise DsgError(f"--{modality} {chosen[modality]}: {cls.corpus} offers {', '.join(choices)}.")
        return chosen

    @classmethod
    def offered(cls, options: ReadOptions) -> ReadOptions:
        """Without the feature sets of a model that this source lacks. Its files are matched by column name instead."""
        audio, video = (
            wanted if wanted in (*cls.feature_sets.get(modality, ()), "none") else None
            for modality, wanted in zip(FRAME_MODALITIES, (options.audio, options.video), strict=True)
        )
        return replace(options, audio=audio, video=video)

    def build(self) -> datasets.DatasetDict:
        try:
            self.download_and_prepare()
        except datasets.exceptions.DatasetGenerationError as error:
            # A full disk, say, which the library would hide behind its own error.
            if isinstance(error.__cause__, DsgError | OSError):
                raise error.__cause__ from None
            raise
        return self.as_dataset()

    def recall_attributions(self) -> dict[str, Attribution]:
        """Those that are known without decoding or unpacking anything."""
        found = {
            entry.label.id: self._cached(entry).get() if entry.files else self._read(entry) for entry in self.entries
        }
        return {name: own.attribution for name, own in found.items() if own and own.attribution}

    def _options_for(self, entry: Entry) -> ReadOptions:
        return replace(self.options, participant=entry.participant) if entry.participant else self.options

    def _cached(self, entry: Entry) -> CacheEntry:
        options = asdict(self._options_for(entry)) | dict.fromkeys(_NOT_FOR_READING)
        return CacheEntry(
            entry.files, digest(VERSION, self.corpus, options | ({} if entry.transcribes else {"asr": ""}))
        )

    def _read(self, entry: Entry) -> Interview:
        if entry.fault or entry.read is None:
            raise DsgError(entry.fault)
        if not entry.files:
            return entry.read(self._options_for(entry))
        cached = self._cached(entry)
        if (interview := cached.get()) is None:
            cached.put(interview := entry.read(self._options_for(entry)))
        return interview

    def _read_words(self, entry: Entry) -> Interview | str:
        """The interview with one step of each modality, or its fault. All the steps wait in the cache."""
        try:
            interview = self._read(entry)
        except DsgError as error:
            return str(error)
        except OSError as error:
            return f"{error.filename or entry.label.place} cannot be opened ({error.strerror})."
        audio, video = (Steps(own.names, own.values[:1].copy()) for own in (interview.audio, interview.video))
        return replace(interview, id=entry.label.id, person=entry.label.person, audio=audio, video=video)

    def _read_all(self) -> dict[str, list[str]]:
        """Fill the cache, and return the feature names, which all interviews must share."""
        faults, claims = {}, []
        # Inflating and parsing release the interpreter lock, so threads do run in parallel.
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_WORKERS) if self.entries[0].files else 1)
        try:
            results = tqdm(
                pool.map(self._read_words, self.entries), "Reading", len(self.entries), unit="interview", delay=1
            )
            for entry, interview in zip(self.entries, results, strict=True):
                if isinstance(interview, str):
                    faults[entry.label.id] = interview
                    continue
                self._texts[interview.id], owner = interview, owner_of(interview.texts)
                self.owners[interview.id] = {owner}
                claims += [(owner, CacheEntry.key_of(entry.files))] if entry.files else []
                self.attributions |= {interview.id: interview.attribution} if interview.attribution else {}
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        claim(claims)
        names = {modality: self._shared_names(modality, faults) for modality in FRAME_MODALITIES}
        if self.options.redact and not faults:
            self._redact(faults)
        if faults:
            raise FaultyInterviews(faults, len(self.entries))
        return names

    def _shared_names(self, modality: str, faults: dict[str, str]) -> list[str]:
        """The features that most interviews have. The others get a fault."""
        groups: dict[frozenset[str], list[str]] = {}
        for name, interview in self._texts.items():
            if len((steps := getattr(interview, modality)).values):
                groups.setdefault(frozenset(map(str.casefold, steps.names)), []).append(name)
        if not groups:
            return []
        usual = max(groups, key=lambda names: len(groups[names]))
        for names, ids in groups.items():
            for name in ids if names != usual else ():
                faults[name] = (
                    f"{self.source}: the {modality} features of {name} and {groups[usual][0]} differ in "
                    f"{', '.join(sorted(names ^ usual)[:6])}. Extract them with the same tool and settings."
                )
        return list(getattr(self._texts[groups[usual][0]], modality).names)

    def _redact(self, faults: dict[str, str]) -> None:
        for name in tqdm(list(self._texts), "Redacting", unit="interview", delay=2):
            try:
                self._texts[name] = redactor().redact(self._texts[name])
                self.owners[name].add(owner_of(self._texts[name].texts))
            except DsgError as error:
                faults[name] = str(error)

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo()

    def _split_generators(self, dl_manager: object) -> list[datasets.SplitGenerator]:
        self.names = self._read_all()
        if is_own_voice(self.names["audio"]):
            self.features_used["audio"] = EXTRACTOR
        if self.transcribes:
            self.features_used["asr"] = public_name(self.options.asr)
        if any(VOICED_ONLY.fullmatch(name.rpartition(" ")[0]) for names in self.names.values() for name in names):
            self.features_used["unvoiced"] = self.options.unvoiced
        self.info.features = interview_features(*(len(self.names[modality]) for modality in FRAME_MODALITIES))
        present = {entry.label.split for entry in self.entries}
        return [datasets.SplitGenerator(split, {"split": split}) for split in SPLITS if split in present]

    def _generate_examples(self, split: str) -> Iterator[tuple[str, dict[str, Any]]]:  # type: ignore[override]
        for entry in (entry for entry in self.entries if entry.label.split == split):
            interview = self._texts[entry.label.id]
            whole = self._read(entry) if len(interview.audio.values) or len(interview.video.values) else interview
            audio, video = (_in_order(getattr(whole, modality), self.names[modality]) for modality in FRAME_MODALITIES)
            interview = replace(interview, audio=audio, video=video, repairs=entry.label.repairs + interview.repairs)
            row = entry.label.columns() | interview.columns()
            yield entry.label.id, row | {"scale": self.scale.reference, "simulated": self.simulated}


def _in_order(steps: Steps, names: list[str]) -> Steps:
    if not len(steps.values):
        return Steps(names, np.zeros((0, len(names) or 1), np.float32))
    own = {name.casefold(): column for column, name in enumerate(steps.names)}
    return Steps(names, steps.values[:, [own[name.casefold()] for name in names]])
