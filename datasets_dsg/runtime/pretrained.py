"""Finding, naming and loading the pretrained models that DSG builds on."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import get_cached_repo_tree, snapshot_download
from huggingface_hub.errors import CachedRepoTreeNotFoundError, HFValidationError, LocalEntryNotFoundError
from safetensors import SafetensorError, safe_open

from modeling_dsg import DsgConfig
from modeling_dsg.embedding import MODEL_FILES, Pretrained, file_digest, folder_revision
from modeling_dsg.errors import DsgError

from .devices import announce, best_device, free_memory
from .store import Store, digest

WEIGHTS, WEIGHTS_INDEX = "model.safetensors", "model.safetensors.index.json"
# Many repositories hold their weights again, for another library or in another precision.
SECOND_COPIES = ["*/*.safetensors", "consolidated*.safetensors", "*.fp[0-9]*.safetensors", "*.bf16*.safetensors"]
# The memory that a loaded model takes, for each byte of its weights.
LOADING_OVERHEAD = 1.2


def find_pretrained(
    name: str, revision: str | None = None, newest: bool = False, check: Callable[[Pretrained], object] | None = None
) -> Pretrained:
    """Locate a folder or a Hub model. The Hub is asked only for what is not on disk yet, or else for the `newest`.

    Args:
        check: Sees the model without its weights, before they are downloaded, and refuses it by raising `DsgError`.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        found = Pretrained(public_name(name), folder_revision(folder, _remembered_digest), folder)
    elif (cached := _cached(name, revision)) and cached.is_whole and not newest:
        found = cached
    else:
        without_weights = _download(name, revision, ignore=["*.safetensors"])
        _check_config(without_weights)
        if check:
            check(without_weights)
        found = _download(name, revision, ignore=SECOND_COPIES)
    _check_config(found)
    if not all(map(Path.is_file, weight_files(found.folder))):
        raise DsgError(f"{name} has no safetensors weights, or lacks some. Name a whole transformers model.")
    return found


def public_name(name: str) -> str:
    """A Hub name as it is, and a folder without the path to it."""
    folder = Path(name).expanduser()
    return folder.resolve().name if folder.is_dir() else name


def _in_hub_cache(name: str, folder: str) -> Pretrained:
    """Only with its list of files can a snapshot be known as whole. `AutoModel` fetches a few files, and no list."""
    commit = Path(folder).name
    try:
        is_whole = bool(get_cached_repo_tree(name, revision=commit))
    except CachedRepoTreeNotFoundError:
        is_whole = False
    return Pretrained(name, commit, Path(folder), is_whole)


def _cached(name: str, revision: str | None) -> Pretrained | None:
    try:
        folder = snapshot_download(
            name, revision=revision, allow_patterns=MODEL_FILES, ignore_patterns=SECOND_COPIES, local_files_only=True
        )
    except LocalEntryNotFoundError:
        return None
    except HFValidationError:
        raise DsgError(f"{name} is neither a folder nor the name of a Hub model. Check its spelling.") from None
    return _in_hub_cache(name, folder)


def _download(name: str, revision: str | None, ignore: list[str]) -> Pretrained:
    try:
        folder = snapshot_download(name, revision=revision, allow_patterns=MODEL_FILES, ignore_patterns=ignore)
    except Exception as error:  # The client raises the errors of several HTTP libraries.
        cause = str(error).strip().partition("\n")[0]
        raise DsgError(
            f"{name} is not on this machine and could not be downloaded ({cause}). Check the name and the "
            "connection, or name a folder that holds the model. If it is a preset's, --preset medium, small or tiny "
            "may do without it."
        ) from None
    return _in_hub_cache(name, folder)


def _check_config(model: Pretrained) -> None:
    """Refuse weights that would load as something which they are not."""
    try:
        config = dict(json.loads((model.folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        raise DsgError(f"{model.name} has no readable config.json. Name a transformers model.") from None
    kind = config.get("model_type")
    if any(part.get("quantization_config") for part in (config, config.get("text_config") or {})):
        raise DsgError(
            f"The weights of {model.name} are quantised, and DSG cannot run them rightly. Name the model that they "
            "were made from, or run a language model on a server and pass --llm openai:MODEL with --base-url."
        )
    # A model that comes with code may borrow the type of one that computes something else.
    brings_code = "auto_map" in config and not set(config.get("architectures") or ()) <= set(dir(transformers))
    if kind != DsgConfig.model_type and (brings_code or kind not in transformers.CONFIG_MAPPING):
        raise DsgError(
            f"{model.name} needs code that transformers {transformers.__version__} lacks, and DSG runs no code from a "
            "model's repository. Choose another model."
        )


def weight_files(folder: Path) -> list[Path]:
    """Those that transformers loads, and no other copy."""
    if (folder / WEIGHTS).is_file() or not (folder / WEIGHTS_INDEX).is_file():
        return [folder / WEIGHTS]
    shards = json.loads((folder / WEIGHTS_INDEX).read_bytes())["weight_map"].values()
    return [folder / shard for shard in sorted(set(shards))]


def count_parameters(model: Pretrained) -> int:
    count = 0
    for path in weight_files(model.folder):
        try:
            with safe_open(path, "np") as file:
                count += sum(math.prod(file.get_slice(key).get_shape()) for key in file.keys())  # noqa: SIM118
        except SafetensorError:
            raise DsgError(f"{path} is damaged. Delete it, and download or copy {model.name} again.") from None
    return count


def _remembered_digest(path: Path) -> bytes:
    known, key = Store("file-digests"), digest(file_stamp(path))
    if (value := known.get(key)) is None:
        known.put({key: (value := file_digest(path))})
    return value


def file_stamp(path: Path) -> tuple[str, int, int, int]:
    """Changes with every write, also one that restores the modification time."""
    stat = path.stat()
    return str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def require_memory(name: str, needed: float, device: torch.device, remedy: str = "") -> None:
    """Stop now, with a message, what the system would end later without one. `needed` is in bytes."""
    if needed > (free := free_memory(device)):
        raise DsgError(
            f"{name} needs about {needed / 2**30:.1f} GiB and the {device.type.upper()} has {free / 2**30:.1f} GiB "
            f"free. {remedy or 'Choose a smaller model, for instance with --preset small.'}"
        )


def load_weights(auto_class: Any, model: Pretrained, dtype: torch.dtype, **options: Any) -> Any:
    """Load onto the best device, or stop first if the weights cannot fit there.

    For int8 they load in float32, and the caller quantises them.
    """
    device, stored = best_device(), torch.float32 if dtype == torch.int8 else dtype
    require_memory(model.name, LOADING_OVERHEAD * count_parameters(model) * stored.itemsize, device)
    announce(model.name, device, dtype)
    loaded, report = auto_class.from_pretrained(
        model.folder, dtype=stored, trust_remote_code=False, output_loading_info=True, **options
    )
    # transformers fills what is missing with random numbers. An encoder's pooler is never used.
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise missing_weight(model.name, missing[0])
    return loaded.to(device).eval()


def missing_weight(model_name: str, weight_name: str) -> DsgError:
    return DsgError(f"{model_name} lacks weights that its config.json calls for ({weight_name}). Choose another model.")
