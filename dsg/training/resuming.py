"""One network's training state in a safetensors file."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from datasets_dsg.private_files import private_file


def save_state(path: Path, network: nn.Module, optimizer: Optimizer | None, epoch: int) -> None:
    tensors = {f"weights/{key}": value for key, value in network.state_dict().items()}
    for index, state in (optimizer.state_dict()["state"] if optimizer else {}).items():
        tensors |= {f"{index}/{key}": value for key, value in state.items()}
    with private_file(path) as temporary:
        save_file(tensors | {"progress/epoch": torch.tensor(epoch)}, temporary)


def restore_state(path: Path, network: nn.Module, optimizer: Optimizer) -> int:
    """Returns the epoch to go on from."""
    groups: dict[str, dict[str, Tensor]] = {}
    for key, value in load_file(path).items():
        group, _, part = key.partition("/")
        groups.setdefault(group, {})[part] = value
    network.load_state_dict(groups.pop("weights"))
    epoch = int(groups.pop("progress")["epoch"])
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {int(i): state for i, state in groups.items()}})
    return epoch
