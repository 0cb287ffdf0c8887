"""Finding, naming and loading the pretrained models that DSG builds on."""

import math
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import get_cached_repo_tree, snapshot_download
from huggingface_hub.errors import CachedRepoTreeNotFoundError, HFValidationError, LocalEntryNotFoundError
from safetensors import safe_open

from modeling_dsg.embedding import MODEL_FILES, Pretrained, file_digest, folder_revision
from modeling_dsg.errors import DsgError

from .devices import announce, best_device, free_memory
from .store import Store, digest


def find_pretrained(name: str, revision: str | None = None, newest: bool = False) -> Pretrained:
    """Locate a folder or a Hub model. The Hub is asked only for what is not on disk yet, or else for the `newest`."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        found = Pretrained(public_name(name), folder_revision(folder, _remembered_digest), folder)
    else:
        folder = _snapshot(name, revision, newest)
        found = Pretrained(name, folder.name, folder, _is_listed(name, folder.name))
    if not _has_weights(folder):
        raise DsgError(f"{name} has no config.json with safetensors weights. Name a transformers model.")
    return found


def public_name(name: str) -> str:
    """A Hub name as it is, and a folder without the path to it."""
    folder = Path(name).expanduser()
    return folder.resolve().name if folder.is_dir() else name


def _has_weights(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def _is_listed(name: str, revision: str | None) -> bool:
    """Only with its list of files can a snapshot be known as whole. `AutoModel` fetches a few files, and no list."""
    try:
        return bool(get_cached_repo_tree(name, revision=revision))
    except CachedRepoTreeNotFoundError:
        return False


def _snapshot(name: str, revision: str | None, newest: bool) -> Path:
    options: dict[str, Any] = {"revision": revision, "allow_patterns": MODEL_FILES}
    try:
        folder = Path(snapshot_download(name, local_files_only=True, **options))
        if not newest and _is_listed(name, revision):
            return folder
    except HFValidationError:
        raise DsgError(f"{name} is neither a folder nor the name of a Hub model. Check its spelling.") from None
    except LocalEntryNotFoundError:
        pass
    try:
        return Path(snapshot_download(name, **options))
    except Exception as error:  # The client raises the errors of several HTTP libraries.
        cause = str(error).strip().partition("\n")[0]
        raise DsgError(
            f"{name} is not on this machine and could not be downloaded ({cause}). Check the name and the "
            "connection, name a folder that holds the model, or choose another --preset."
        ) from None


def _remembered_digest(path: Path) -> bytes:
    known, key = Store("file-digests"), digest(file_stamp(path))
    if (value := known.get(key)) is None:
        known.put({key: (value := file_digest(path))})
    return value


def file_stamp(path: Path) -> tuple[str, int, int, int]:
    """Changes with every write, also one that restores the modification time."""
    stat = path.stat()
    return str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def load_weights(auto_class: Any, model: Pretrained, dtype: torch.dtype, **options: Any) -> Any:
    """Load onto the best device, or stop first if the weights cannot fit there.

    For int8 they load in float32, and the caller quantises them.
    """
    device, stored = best_device(), torch.float32 if dtype == torch.int8 else dtype
    parameters = 0
    for path in model.folder.glob("*.safetensors"):
        with safe_open(path, "np") as file:
            parameters += sum(math.prod(file.get_slice(key).get_shape()) for key in file.keys())  # noqa: SIM118
    needed, free = 1.2 * parameters * stored.itemsize, free_memory(device)
    if needed > free:
        raise DsgError(
            f"{model.name} needs about {needed / 2**30:.1f} GiB and the {device.type.upper()} has "
            f"{free / 2**30:.1f} GiB free. Choose a smaller model, for instance with --preset small."
        )
    announce(model.name, device, dtype)
    loaded = auto_class.from_pretrained(model.folder, dtype=stored, trust_remote_code=False, **options)
    return loaded.to(device).eval()
