"""`dsg push`: uploads a fixed list of a model's or a dataset's files, privately unless told otherwise."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HFValidationError, OfflineModeIsEnabled, RepositoryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers.dynamic_module_utils import get_relative_import_files

from datasets_dsg.corpora import BUILDERS
from datasets_dsg.folder import CARD, Manifest, find_manifest, read_dataset
from datasets_dsg.runtime.store import cache_folder
from modeling_dsg import DsgConfig, DsgError
from modeling_dsg.saving import digest_of_weights

from ..checkpoint import MODEL_FILES, locate, read_record
from ..checkpoint.folder import network_files
from .card import MODEL_PLACEHOLDER, new_card


@contextmanager
def _hub_errors(repo_id: str) -> Iterator[None]:
    try:
        yield
    except HFValidationError:
        raise DsgError(f"{repo_id} is not a repository id. Write it as OWNER/NAME.") from None
    except (httpx2.HTTPError, OfflineModeIsEnabled) as error:
        cause = str(error).strip().partition("\n")[0]
        raise DsgError(f"The Hub did not accept {repo_id} ({cause}). Check the connection and the token.") from None


def open_repository(repo_id: str, repo_type: str, public: bool) -> str:
    """Make sure that the repository exists and may be written to as asked. Returns its full id."""
    if not get_token():
        raise DsgError(f"Pushing to {repo_id} needs a Hugging Face token. Run hf auth login, or set HF_TOKEN.")
    api = HfApi()
    with _hub_errors(repo_id):
        repo_id = api.create_repo(repo_id, repo_type=repo_type, private=not public, exist_ok=True).repo_id
        # `private` is ignored for a repository that already exists.
        try:
            is_private = api.repo_info(repo_id, repo_type=repo_type).private
        except RepositoryNotFoundError:
            raise DsgError(f"This token cannot see {repo_id}. Use one with write access to it.") from None
    if not public and not is_private:
        raise DsgError(f"{repo_id} is public. Make it private, choose another, or pass --public to publish.")
    return repo_id


def _dataset_files(manifest: Manifest, folder: Path, public: bool, real_data: bool) -> list[str]:
    builder = BUILDERS.get(manifest.corpus)
    if public and (builder is None or builder.licensed):
        raise DsgError(f"{folder} holds rows of {manifest.corpus}, a licensed corpus. They are never pushed publicly.")
    real_rows = sum(not simulated for rows in read_dataset(folder).values() for simulated in rows["simulated"])
    if real_rows and manifest.simulated:
        raise DsgError(f"{folder / CARD} calls real people's interviews simulated. Run dsg prepare again.")
    if real_rows and not real_data:
        raise DsgError(
            f"{folder} holds real people's interviews. If their consent and your licence allow storing them on "
            "the Hub, pass --real-data."
        )
    return list(manifest.files.values())


def _model_files(folder: Path) -> list[str]:
    """No code from the folder is run to check it."""
    config = DsgConfig.from_pretrained(locate(folder))
    try:
        weights = load_file(folder / "model.safetensors")
    except SafetensorError:
        raise DsgError(f"{folder}: the weights are damaged. Copy or train the model again.") from None
    if config.weights_digest not in (None, digest_of_weights(weights)):
        raise DsgError(f"{folder}: these are not the weights that config.json describes. Copy or train it again.")
    entries = [folder / "modeling_dsg.py", folder / "processing_dsg.py"]
    code = {Path(path).name for entry in entries for path in (entry, *get_relative_import_files(entry))}
    return [*MODEL_FILES, *sorted(code), *network_files(folder)]


def push(folder: str | Path, repo_id: str, public: bool = False, real_data: bool = False) -> str:
    """Upload a model or a dataset in one commit, and return the repository's full id."""
    folder = Path(folder).expanduser()
    if read_record(folder):
        repo_type, names, outdated = "model", _model_files(folder), None
    elif manifest := find_manifest(folder):
        repo_type, names, outdated = "dataset", _dataset_files(manifest, folder, public, real_data), "data/*.parquet"
    else:
        raise DsgError(f"{folder} is neither a DSG model nor a DSG dataset. Of a run, name its model or data folder.")
    # What `Trainer` saves has no card.
    card = (folder / CARD).read_bytes() if (folder / CARD).exists() else new_card(folder).encode()
    repo_id = open_repository(repo_id, repo_type, public)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as staged, _hub_errors(repo_id):
        for name in names:
            Path(staged, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / name, Path(staged, name))
        Path(staged, CARD).write_bytes(card.replace(MODEL_PLACEHOLDER.encode(), f'MODEL = "{repo_id}"'.encode()))
        HfApi().upload_folder(repo_id=repo_id, repo_type=repo_type, folder_path=staged, delete_patterns=outdated)
    return repo_id
