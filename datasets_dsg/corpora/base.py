"""What all builders share: splits by person, parallel and resumable reading, and the dataset's rows."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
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
from ..read.roles import hidden_speakers
from ..record import FRAME_MODALITIES, SPLITS, Interview, Label, Steps, features_of, splits_of
from ..recordings.files import extractor_of, is_recording, names_extractor
from ..runtime.pretrained import file_stamp, public_name
from ..runtime.store import cache_folder, digest, filed_under, person_key
from ..splits import assign_splits
from ..withdrawals import Withdrawals
from . import cache
from .visits import number_visits

if TYPE_CHECKING:
    from ..redaction import Redactor

# Raise it when the same files and options would give other rows.
VERSION = 3
MAX_WORKERS = 8
MOST_FAULTS_LISTED = 200
# These choose labels or people, so an interview that is read already stays valid.
_NOT_FOR_READING = (
    *("exclude", "needs_labels", "scale", "id_column", "score_column", "item_columns", "items_from"),
    *("person_column", "visit_column", "split_column", "gender_column"),
)


@dataclass
class Entry:
    """One interview of a source. `read` is None if it is missing. With both it and a `fault`, the label is at fault."""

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

    @property
    def files_digest(self) -> str:
        """It stays the same when the study is moved."""
        statuses = [(path.name, path.stat()) for path in self.files if path.exists()]
        return digest([(name, status.st_size, status.st_mtime_ns) for name, status in statuses]) if statuses else ""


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


def origin_of(source: Path) -> str:
    """Tells that two datasets were prepared from the same place, without saying where."""
    return digest(str(source.resolve()))


def _quoted(name: str) -> str:
    return name if name.replace("_", "").replace("-", "").isalnum() else f'"{name}"'


@dataclass
class InterviewConfig(datasets.BuilderConfig):
    # `datasets` keys its cache by the config alone, so the config must change when the sources do.
    sources: str = ""


class InterviewBuilder(datasets.GeneratorBasedBuilder):
    """Use as `Builder(source, **options).build()`, with the fields of `ReadOptions` as options."""

    BUILDER_CONFIG_CLASS = InterviewConfig
    corpus: ClassVar[str]
    # The name of a published corpus. A user's data has none.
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
        origin: str = "",
        withdrawals: Withdrawals | None = None,
        **options: Any,
    ) -> None:
        """`origin` and `withdrawals` are those of a dataset that was made from this source before."""
        self.source = Path(source).expanduser()
        self.origin = origin or origin_of(self.source)
        self.withdrawals = withdrawals or Withdrawals([self.origin])
        self.options = ReadOptions(**options)
        self.features_used = self.choose_features(self.options)
        contents = self.list_contents()
        self.scale, self.notes, self.unread = contents.scale, contents.notes, contents.unread
        self.entries = self._included(contents.entries)
        self.simulated = self._is_simulated()
        paths = (path for entry in self.entries for path in entry.files)
        if self._extracts("audio", self.options) and not any(map(is_recording, paths)):
            raise DsgError(f"--audio {self.options.audio} needs recordings, and {self.source} has none. Leave it out.")
        self.transcribes = any(entry.transcribes for entry in self.entries)

        files = contents.label_files + [path for entry in contents.entries for path in entry.files if path.exists()]
        self.files_digest = digest(list(map(file_stamp, files)))
        chosen = self._settings(self.options, self.transcribes) | {"needs_labels": None, "scale": self.scale.reference}
        listed = [(entry.label.id, entry.fault) for entry in self.entries]
        self.sources = digest(chosen, self.withdrawals.key, self.files_digest, listed, self.notes, self.simulated)
        super().__init__(cache_dir=str(cache_dir or cache_folder() / "datasets"), sources=self.sources)

    def _included(self, entries: list[Entry]) -> list[Entry]:
        for entry in entries:
            entry.label.person = entry.label.person or entry.label.id
        known = {name for entry in entries for name in (entry.label.id, entry.label.person)}
        if unknown := sorted(name for name in set(self.options.exclude) - known if not self.withdrawals.has(name)):
            raise DsgError(f"{self.source} has no id {', '.join(unknown)}. Check --exclude.")
        # An id goes before a person of the same name.
        ids = {entry.label.id for entry in entries} & set(self.options.exclude)
        people = set(self.options.exclude) - ids
        left_out = {
            entry.label.id: entry.label for entry in entries if entry.label.id in ids or entry.label.person in people
        }
        self.excluded = sorted(name for name, label in left_out.items() if not self.withdrawals.has(label.person))
        if not (included := [entry for entry in entries if entry.label.id not in left_out]):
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
            wanted = None if cls._extracts(modality, options) else getattr(options, modality)
            chosen[modality] = (wanted or choices[0]).casefold()
            if chosen[modality] not in choices:
                also = " It also takes a speech encoder." if modality == "audio" and not cls.feature_sets else ""
                raise DsgError(f"--{modality} {chosen[modality]}: {cls.corpus} offers {', '.join(choices)}.{also}")
        return chosen

    @classmethod
    def _extracts(cls, modality: str, options: ReadOptions) -> bool:
        """Whether the option asks for features made from recordings. A published corpus brings its features."""
        return modality == "audio" and not cls.feature_sets and names_extractor(options.audio)

    @classmethod
    def offered(cls, options: ReadOptions) -> ReadOptions:
        """Without the feature sets of a model that this source lacks. Its files are matched by column name instead."""
        audio, video = (
            wanted if wanted in (*cls.feature_sets.get(modality, ()), "none") else None
            for modality, wanted in zip(FRAME_MODALITIES, (options.audio, options.video), strict=True)
        )
        return replace(options, audio=options.audio if cls._extracts("audio", options) else audio, video=video)

    def build(self) -> datasets.DatasetDict:
        return splits_of(self._read_whole())

    def read_all(self) -> tuple[list[Interview], dict[str, str]]:
        """Everybody who has not withdrawn, and the faults by id. An interview that cannot be read has no turns."""
        has_files = self.withdrawals.has_files
        unopened = {entry.label.person for entry in self.entries if has_files(entry.label.person, entry.files_digest)}
        faults = {}

        def read_words(entry: Entry) -> Interview:
            label = entry.label
            interview, fault = (None, "") if label.person in unopened else self._read_or_fault(entry)
            faults[label.id] = entry.fault or fault
            return replace(interview or Interview([]), id=label.id, person=label.person, visit=label.visit)

        # Inflating and parsing release the interpreter lock, so threads do run in parallel.
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_WORKERS) if self.entries[0].files else 1)
        try:
            results = pool.map(read_words, self.entries)
            read = list(tqdm(results, "Reading", len(self.entries), unit="interview", delay=1))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        self.withdrawn = unopened | self.withdrawals.people_among(read)
        cache.discard([person_key(self.origin, person) for person in self.withdrawn - unopened])
        pairs = zip(self.entries, read, strict=True)
        staying = [(entry, interview) for entry, interview in pairs if interview.person not in self.withdrawn]
        if not staying:
            raise DsgError(f"{self.source} holds no interviews but those of people who withdrew.")
        interviews = self._with_shared_features(self._labelled(staying), faults)
        return interviews, {interview.id: faults[interview.id] for interview in interviews if faults[interview.id]}

    def recall_attributions(self) -> dict[str, Attribution]:
        """By id, those that are known without decoding, unpacking or redacting anything."""
        found = {}
        for entry in self.entries:
            with suppress(DsgError):
                if entry.files:
                    interview = cache.recall(*self._cache_entry(entry, self._options_for(entry)))
                else:
                    interview = entry.read(self._options_for(entry)) if entry.read else None
                if interview and interview.attribution:
                    found[entry.label.id] = interview.attribution
        return found

    def _read_whole(self) -> list[Interview]:
        interviews, faults = self.read_all()
        if faults:
            raise FaultyInterviews(faults, len(interviews))
        return interviews

    def _options_for(self, entry: Entry) -> ReadOptions:
        return replace(self.options, participant=entry.participant) if entry.participant else self.options

    def _settings(self, options: ReadOptions, transcribes: bool) -> dict[str, Any]:
        """All that decides what is made of the same files."""
        settings = asdict(options) | hidden_speakers(options)
        settings |= {"exclude": sorted(options.exclude), "asr": transcribes and options.asr}
        return settings | {"method": (VERSION, self.corpus), "redact": options.redact and redactor().key}

    def _cache_entry(self, entry: Entry, options: ReadOptions) -> tuple[str, str]:
        """Its key, and its version. A changed file or option replaces the old entry."""
        settings = self._settings(options, entry.transcribes) | dict.fromkeys(_NOT_FOR_READING)
        label = (options.redact and _names_in(entry.label), list(map(asdict, entry.label.set_aside)))
        return digest(str(entry.files[0].resolve())), digest(settings, list(map(file_stamp, entry.files)), label)

    def _read_or_fault(self, entry: Entry) -> tuple[Interview | None, str]:
        """Faulty features do not keep the words from being checked."""
        attempts, fault = [self._options_for(entry)], ""
        if len(entry.files) > 1:
            attempts.append(replace(attempts[0], audio="none", video="none"))
        for attempt in attempts:
            try:
                with filed_under(person_key(self.origin, entry.label.person)):
                    return self._read(entry, attempt), fault
            except DsgError as error:
                fault = fault or str(error)
            except OSError as error:
                fault = fault or f"{error.filename or entry.label.place} cannot be opened ({error.strerror})."
        return None, fault

    def _read(self, entry: Entry, options: ReadOptions) -> Interview:
        if entry.read is None:
            raise DsgError(entry.fault)
        place = self._cache_entry(entry, options) if entry.files else None
        if place and (cached := cache.recall(*place)):
            return cached
        interview = entry.read(options)
        interview = replace(interview, set_aside=interview.set_aside + entry.label.set_aside)
        if options.redact:
            interview = redactor().redact(replace(interview, **_names_in(entry.label)))
        if place:
            cache.keep(*place, cache.without_names(interview) if options.redact else interview)
        return interview

    def _labelled(self, read: Sequence[tuple[Entry, Interview]]) -> list[Interview]:
        labels = [entry.label for entry, _ in read]
        for label in (entry.label for entry, _ in read if entry.fault):
            label.score, label.item_scores, label.split = None, [], ""
            label.repairs = [*label.repairs, "its label is faulty, so it is kept as unlabelled"]
        self.splits_given = assign_splits(labels)
        number_visits(labels)
        shared: dict[str, Any] = {"scale": self.scale.reference, "simulated": self.simulated, "caveat": self.caveat}
        return [
            replace(
                interview,
                **entry.label.columns() | shared,
                split=entry.label.split,
                repairs=entry.label.repairs + interview.repairs if interview.turns else [],
            )
            for entry, interview in read
        ]

    def _with_shared_features(self, interviews: list[Interview], faults: dict[str, str]) -> list[Interview]:
        """All get the features that most have, in one order. Those with others get none, and a fault."""
        for modality in FRAME_MODALITIES:
            groups: dict[frozenset[str], list[Interview]] = {}
            for interview in interviews:
                if len((steps := getattr(interview, modality)).values):
                    groups.setdefault(frozenset(map(str.casefold, steps.names)), []).append(interview)
            usual = max(groups, key=lambda names: len(groups[names]), default=frozenset())
            for names, group in groups.items():
                for interview in group if names != usual else ():
                    setattr(interview, modality, Steps())
                    faults[interview.id] = (
                        f"{self.source}: the {modality} features of {interview.id} and {groups[usual][0].id} differ in "
                        f"{', '.join(sorted(names ^ usual)[:6])}. Extract them with the same tool and settings."
                    )
            order = list(getattr(groups[usual][0], modality).names) if groups else []
            for interview in interviews:
                setattr(interview, modality, _in_order(getattr(interview, modality), order))
        self._note_features(interviews[0])
        return interviews

    def _note_features(self, interview: Interview) -> None:
        if extractor := extractor_of(interview.audio.names):
            self.features_used["audio"] = extractor
        if self.transcribes:
            self.features_used["asr"] = public_name(self.options.asr)
        if any(
            VOICED_ONLY.fullmatch(name.rpartition(" ")[0]) for name in (*interview.audio.names, *interview.video.names)
        ):
            self.features_used["unvoiced"] = self.options.unvoiced

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo()

    def _split_generators(self, dl_manager: object) -> list[datasets.SplitGenerator]:
        self._interviews = self._read_whole()
        self.info.features = features_of(self._interviews)
        present = {interview.split for interview in self._interviews}
        return [datasets.SplitGenerator(split, {"split": split}) for split in SPLITS if split in present]

    def _generate_examples(self, split: str) -> Iterator[tuple[str, dict[str, Any]]]:  # type: ignore[override]
        yield from ((interview.id, interview.row()) for interview in self._interviews if interview.split == split)


def _in_order(steps: Steps, names: list[str]) -> Steps:
    if not len(steps.values):
        return Steps(names, np.zeros((0, len(names) or 1), np.float32))
    columns = {name.casefold(): column for column, name in enumerate(steps.names)}
    return Steps(names, steps.values[:, [columns[name.casefold()] for name in names]])


def _names_in(label: Label) -> dict[str, Any]:
    """Redaction looks for these too, since an id can be a name. They stay the same when a second visit is added."""
    return {"id": label.id.removesuffix(f"_{label.visit}"), "person": label.person}
