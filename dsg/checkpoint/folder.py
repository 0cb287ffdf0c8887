"""A model folder: the network, its processor, its baselines and its record."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors import SafetensorError

from datasets_dsg.record import Interview
from datasets_dsg.runtime.devices import best_device
from datasets_dsg.runtime.pretrained import find_pretrained
from modeling_dsg import DsgConfig, DsgError, DsgModel, DsgProcessor
from modeling_dsg.architecture import CODE_FOLDER, source_digest
from modeling_dsg.processing_dsg import PROCESSOR_FILE
from modeling_dsg.saving import BASELINES_FILE, other_code_error
from modeling_dsg.scales import Scale

from ..baselines import DSG, RIVALS, rival_location
from .applicability import reasons_for_no_score, similarities
from .baselines import Baselines
from .examples import Examples, attach_embedder
from .prediction import Prediction, read_output, run_model
from .record import TrainingRecord, read_record
from .trained_interviews import Role, TrainedInterviews

FOLDS = "folds"
# With the card and the code, these are all of a model that may be pushed.
MODEL_FILES = ("config.json", "model.safetensors", PROCESSOR_FILE, BASELINES_FILE)
# Releases 0.1 and 0.2 stored no probe. These are the digests of their network's files, which today's code equals.
_RELEASED_FILES = ("blend.py", "fusion.py", "layers.py", "modeling_dsg.py", "ragged.py", "scaling.py")
_RELEASED_CODE = ("3810faf1d171c7ad93113256e14406c4", "112ae381cf70abe271bb326195c4c489")


def fold_folder(model: Path, fold: int) -> Path:
    return model / FOLDS / str(fold)


def locate(model: str | Path, revision: str | None = None) -> Path:
    """A folder, or a Hub name whose newest files, or those of `revision`, are downloaded. No code from it is run."""
    folder = Path(model).expanduser()
    if not folder.exists() and str(model).count("/") == 1 and not folder.parent.exists():
        found = find_pretrained(str(model), revision, newest=True)
        folder = found.folder
        for name in network_files(folder) if read_record(folder) else ():
            hf_hub_download(found.name, name, revision=found.revision)
    elif revision:
        raise DsgError(f"--revision is for a model on the Hub, and {model} is a path. Leave it out.")
    if read_record(folder) is None:
        if read_record(folder / "model"):
            raise DsgError(f"{model} is a run, and not a model. Name {Path(model, 'model')} instead.")
        raise DsgError(f"{model} is not a trained DSG model. Make one with: dsg train DATA --out MODEL")
    if missing := [name for name in MODEL_FILES if not (folder / name).is_file()]:
        raise DsgError(f"{model} is incomplete: it lacks {', '.join(missing)}. Copy or train it again.")
    return folder


def network_files(folder: Path) -> list[str]:
    """The source files of an architecture that is not DSG's."""
    network = DsgConfig.from_pretrained(folder).network
    return [f"{CODE_FOLDER}/{name}" for name in network["files"]] if network else []


def _check_released_code(model: DsgModel, folder: Path) -> None:
    paths = [folder / name for name in _RELEASED_FILES]
    if model.config.probe is None and all(path.is_file() for path in paths):
        code = source_digest(b"".join(path.read_bytes() for path in paths))
        if code not in _RELEASED_CODE:
            raise other_code_error(folder)


@dataclass(frozen=True)
class Checkpoint:
    model: DsgModel
    processor: DsgProcessor
    baselines: Baselines
    trained_interviews: TrainedInterviews | None = None

    @classmethod
    def load(
        cls,
        model: str | Path,
        embedder: str | None = None,
        revision: str | None = None,
        architecture: str | None = None,
        trust_remote_code: bool = False,
    ) -> "Checkpoint":
        """A user's network runs only if `architecture` names its code, or the model's copy of it is trusted."""
        folder = locate(model, revision)
        trained_as = getattr(read_record(folder), "architecture", DSG)
        named = architecture or (trained_as if trained_as in RIVALS else DSG)
        code = None if named == DSG else rival_location(named) or named
        try:
            network, loading = DsgModel.from_pretrained(
                folder, output_loading_info=True, architecture=code, trust_remote_code=trust_remote_code
            )
            processor, baselines = DsgProcessor.from_pretrained(folder), _baselines_of(network)
        except DsgError:
            raise
        except (OSError, SafetensorError, ValueError, TypeError, KeyError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise DsgError(f"{model} is incomplete or damaged ({cause}). Copy or train it again.") from None
        if loading["missing_keys"]:
            raise DsgError(f"{model}: the weights do not match config.json. Copy or train it again.")
        _check_released_code(network, folder)
        attach_embedder(processor, embedder)
        return cls(network.to(best_device()), processor, baselines, TrainedInterviews.read(folder))

    @classmethod
    def of(cls, model: DsgModel, processor: DsgProcessor) -> "Checkpoint":
        """From what the Auto classes loaded, and perhaps `Trainer` has changed since."""
        if model.has_changed():
            model.config.forget_measurements()
        return cls(model.eval(), processor, _baselines_of(model), TrainedInterviews.read(Path(model.name_or_path)))

    def save(self, folder: Path) -> None:
        self.model.side_files = {BASELINES_FILE: self.baselines.to_bytes()}
        self.model.save_pretrained(folder)
        self.processor.save_pretrained(folder)
        if self.trained_interviews:
            self.trained_interviews.save(folder)

    @property
    def scale(self) -> Scale:
        return self.model.scale

    @cached_property
    def record(self) -> TrainingRecord:
        record = TrainingRecord.from_json(self.model.config.training, self.model.config.margins)
        # Format 1 recorded no shares. Its blend's weights add up to about one.
        weight = min(float(self.model.blend.network_share), 1.0) if self.model.blend else 1.0
        return replace(record, network_shares=record.network_shares or {"score": weight})

    @property
    def knows_its_interviews(self) -> bool:
        return self.trained_interviews is not None

    def role_of(self, interview: Interview) -> Role | None:
        """What the interview was to this model's training, as far as `knows_its_interviews`."""
        return self.trained_interviews.role_of(interview) if self.trained_interviews else None

    def predict(self, interviews: Sequence[Interview]) -> list[Prediction]:
        """For summarised interviews. Each gets a number: whether it means anything is in `no_score_reasons`."""
        if not interviews:
            return []
        examples = Examples.encode(interviews, self.processor)
        outputs = run_model(self.model, examples.inputs)
        present = {name: examples.inputs[name].present.tolist() for name in self.model.config.inputs}
        moves = {
            name: outputs["score"]
            - run_model(self.model, examples.inputs.without([name]), must_be_finite=False)["score"]
            for name in present
            if any(present[name])
        }
        baselines = self.baselines.predict(examples, self.scale)
        parts = {"networks": outputs["network_score"]} if self.model.blend else {}
        parts |= self.baselines.predict_parts(examples, self.model)
        alike = similarities(examples, self.baselines.ridge.centre)
        return [
            replace(
                read_output(self.scale, outputs, row),
                contributions={
                    name: float(moves[name][row])
                    for name in moves
                    if present[name][row] and math.isfinite(moves[name][row])
                },
                missing_inputs=[name for name in present if not present[name][row]],
                baselines={name: float(values[row]) for name, values in baselines.items()},
                parts={name: float(values[row]) for name, values in parts.items()},
                no_score_reasons=reasons_for_no_score(interview, alike[row], self.record),
            )
            for row, interview in enumerate(interviews)
        ]


def _baselines_of(model: DsgModel) -> Baselines:
    if BASELINES_FILE not in model.side_files:
        raise DsgError(f"{model.name_or_path} is incomplete: it lacks {BASELINES_FILE}. Copy or train it again.")
    return Baselines.from_bytes(model.side_files[BASELINES_FILE])
