"""One network's training state in a safetensors file."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from datasets_dsg.private_files import private_file


def save_state(
    path: Path, network: nn.Module, optimizer: Optimizer | None, scaler: GradScaler | None, epoch: int
) -> None:
    tensors = {f"weights/{key}": value for key, value in network.state_dict().items()}
    for index, state in (optimizer.state_dict()["state"] if optimizer else {}).items():
        tensors |= {f"{index}/{key}": value for key, value in state.items()}
    tensors |= {f"scaler/{key}": torch.tensor(value) for key, value in (scaler.state_dict() if scaler else {}).items()}
    with private_file(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors | {"progress/epoch": torch.tensor(epoch)}))


def restore_state(path: Path, network: nn.Module, optimizer: Optimizer, scaler: GradScaler | None) -> int:
    """Returns the epoch to go on from, which is 0 where the file is missing or damaged."""
    try:
        # Read, not mapped: Windows cannot replace a file that is mapped.
        tensors = safetensors.torch.load(path.read_bytes())
    except (FileNotFoundError, safetensors.SafetensorError):
        return 0
    groups: dict[str, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        group, _, part = key.partition("/")
        groups.setdefault(group, {})[part] = value
    network.load_state_dict(groups.pop("weights"))
    epoch, loss_scale = int(groups.pop("progress")["epoch"]), groups.pop("scaler", None)
    if scaler and loss_scale:
        scaler.load_state_dict({key: value.item() for key, value in loss_scale.items()})
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {int(i): state for i, state in groups.items()}})
    return epoch
