"""What all builders share: splits by person, parallel and resumable reading, and the dataset's rows."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import datasets
import numpy as np
from tqdm.auto import tqdm

from modeling_dsg.errors import DsgError
from modeling_dsg.pretrained import file_stamp, public_name
from modeling_dsg.scales import Scale
from modeling_dsg.store import cache_folder, digest

from ..interview import FRAME_MODALITIES, ROWS_PER_WRITE, SPLITS, Interview, Label, interview_features
from ..options import ReadOptions
from ..recordings.files import EXTRACTOR, is_own_voice, is_recording
from ..splits import assign_splits
from .reading_cache import ReadingCache

MAX_WORKERS = 8


@dataclass
class Entry:
    """A label, with the files to read for it or with an interview that is already read."""

    label: Label
    files: list[Path] = field(default_factory=list)
    interview: Interview | None = None


@dataclass
class Survey:
    scale: Scale
    entries: list[Entry]
    label_files: list[Path]
    simulated: bool = False


@dataclass
class InterviewConfig(datasets.BuilderConfig):
    # `datasets` keys its cache by the config alone, so the config must change when the sources do.
    sources: str = ""


def _readers_digest() -> str:
    package = Path(__file__).parents[1]
    sources = [
        path for folder in (".", "readers", "recordings", "builders") for path in (package / folder).glob("*.py")
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources))).hexdigest()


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

    def __init__(self, source: str | Path, cache_dir: str | Path | None = None, **options: Any) -> None:
        self.source = Path(source).expanduser()
        self.options = ReadOptions(**options)
        self.features_used = self.choose_features(self.options)
        survey = self.survey()
        if unknown := set(self.options.exclude) - {entry.label.id for entry in survey.entries}:
            raise DsgError(f"{self.source} has no id {', '.join(sorted(unknown))}. Check --exclude.")
        self.scale, self.simulated = survey.scale, survey.simulated
        self.entries = [entry for entry in survey.entries if entry.label.id not in self.options.exclude]
        if not self.entries:
            raise DsgError(f"{self.source} holds no interviews.")
        for entry in self.entries:
            if not entry.files and entry.interview is None:
                raise DsgError(
                    f"{entry.label.place}: id {entry.label.id} has a label but no interview in {self.source}. "
                    f"Add the interview, or leave it out with --exclude {entry.label.id}."
                )
        self.splits_given = assign_splits([entry.label for entry in self.entries])
        self.transcribes = any(is_recording(entry.files[0]) for entry in self.entries if entry.files)
        irrelevant = {"exclude": ()} | ({} if self.transcribes else {"asr": ""})
        self.settings = digest(_readers_digest(), self.corpus, asdict(self.options) | irrelevant)
        files = survey.label_files + [path for entry in self.entries for path in entry.files]
        self.sources = digest(self.settings, sorted(self.options.exclude), list(map(file_stamp, files)))
        super().__init__(cache_dir=str(cache_dir or cache_folder() / "datasets"), sources=self.sources)

    @classmethod
    def choose_features(cls, options: ReadOptions) -> dict[str, str]:
        chosen = {}
        for modality in FRAME_MODALITIES:
            choices = (*cls.feature_sets.get(modality, ("files",)), "none")
            chosen[modality] = (getattr(options, modality) or choices[0]).casefold()
            if chosen[modality] not in choices:
                raise DsgError(f"--{modality} {chosen[modality]}: {cls.corpus} offers {', '.join(choices)}.")
        return chosen

    def survey(self) -> Survey:
        """Read the labels and find each interview's files."""
        raise NotImplementedError

    @classmethod
    def read(cls, files: list[Path], options: ReadOptions) -> Interview:
        """Read one interview. `dsg assess` calls this too, so that both see the same."""
        raise NotImplementedError

    def build(self) -> datasets.DatasetDict:
        self.download_and_prepare()
        return self.as_dataset()

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo()

    def _columns(self, entry: Entry) -> dict[str, Any]:
        if entry.interview is not None:
            return entry.interview.columns()
        try:
            return ReadingCache(self.settings).get(entry.files, lambda: self.read(entry.files, self.options))
        except DsgError as error:
            raise DsgError(f"{error} To go on without this interview, pass --exclude {entry.label.id}.") from None

    def _split_generators(self, dl_manager: object) -> list[datasets.SplitGenerator]:
        self.names = self._read_all()
        if is_own_voice(self.names["audio"]):
            self.features_used["audio"] = EXTRACTOR
        if self.transcribes:
            self.features_used["asr"] = public_name(self.options.asr)
        self.info.features = interview_features(*(len(self.names[modality]) for modality in FRAME_MODALITIES))
        present = {entry.label.split for entry in self.entries}
        return [datasets.SplitGenerator(split, {"split": split}) for split in SPLITS if split in present]

    def _read_all(self) -> dict[str, list[str]]:
        """Fill the reading cache, and return the feature names, which all interviews must share."""

        def names_of(entry: Entry) -> dict[str, list[str]]:
            columns = self._columns(entry)
            return {modality: columns[f"{modality}_names"] for modality in FRAME_MODALITIES if len(columns[modality])}

        first: dict[str, tuple[str, list[str]]] = {}
        entries = [entry for entry in self.entries if entry.files]
        # Inflating and parsing release the interpreter lock, so threads do run in parallel.
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_WORKERS))
        try:
            results = tqdm(pool.map(names_of, entries), "Reading", len(entries), unit="interview", delay=1)
            for entry, found in zip(entries, results, strict=True):
                for modality, names in found.items():
                    owner, expected = first.setdefault(modality, (entry.label.id, names))
                    if differing := set(map(str.casefold, names)) ^ set(map(str.casefold, expected)):
                        raise DsgError(
                            f"{self.source}: the {modality} features of {entry.label.id} and {owner} differ in "
                            f"{', '.join(sorted(differing)[:6])}. Extract them with the same tool and settings."
                        )
        finally:
            pool.shutdown(cancel_futures=True)
        return {modality: first[modality][1] if modality in first else [] for modality in FRAME_MODALITIES}

    def _generate_examples(self, split: str) -> Iterator[tuple[str, dict[str, Any]]]:  # type: ignore[override]
        for entry in self.entries:
            if entry.label.split != split:
                continue
            row = entry.label.columns() | self._columns(entry)
            for modality, names in self.names.items():
                if len(row[modality]):
                    own = {name.casefold(): column for column, name in enumerate(row[f"{modality}_names"])}
                    row[modality] = row[modality][:, [own[name.casefold()] for name in names]]
                else:
                    row[modality] = np.zeros((0, len(names) or 1), np.float32)
                row[f"{modality}_names"] = names
            row["repairs"] = entry.label.repairs + row["repairs"]
            yield entry.label.id, row | {"scale": self.scale.name, "simulated": self.simulated}
