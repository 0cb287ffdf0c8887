"""The one place that chooses the device and the precision.

`DSG_DEVICE` (cpu, cuda, cuda:1, mps) and `DSG_PRECISION` (no, bf16, fp16) override the choice, as do the settings
of `accelerate launch`.
"""

import gc
import logging
import os
from functools import cache

import psutil
import torch

from modeling_dsg.errors import DsgError

# By Accelerate's names.
PRECISIONS = {"no": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

logger = logging.getLogger(__name__)


def best_device() -> torch.device:
    """CUDA, or else Apple's MPS, or else the CPU."""
    if os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1"):
        return torch.device("cpu")
    # A GPU whose driver is too old for this build of PyTorch is counted, but cannot be used.
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    counts = {"cuda": gpus, "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    name = os.environ.get("DSG_DEVICE") or present[0]
    if name not in (*present, *(f"cuda:{index}" for index in range(counts["cuda"]))):
        raise DsgError(f"DSG_DEVICE is {name}, but PyTorch finds only: {', '.join(present)}. Change or unset it.")
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        return torch.device("cuda", int(os.environ["LOCAL_RANK"]) % counts["cuda"])
    return torch.device(name)


def best_precision(device: torch.device, half_on_cpu: bool = False) -> str:
    """A key of `PRECISIONS`: the fastest that the device computes natively.

    Args:
        half_on_cpu: Use bf16 on a CPU that has instructions for it. That is several times faster for a large model,
            but its results then vary slightly with the batch and the machine.
    """
    if chosen := os.environ.get("DSG_PRECISION") or os.environ.get("ACCELERATE_MIXED_PRECISION"):
        if chosen not in PRECISIONS:
            raise DsgError(f"The precision {chosen} is not supported. Choose one of: {', '.join(PRECISIONS)}.")
        return chosen
    if device.type == "cuda":
        # Before Ampere, bf16 is only emulated, and has no fused attention.
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    if device.type == "mps":
        return "bf16" if torch.backends.mps.is_macos_or_newer(14, 0) else "fp16"
    return "bf16" if half_on_cpu and torch.cpu._is_avx512_bf16_supported() else "no"


def best_dtype(half_on_cpu: bool = False) -> torch.dtype:
    """`best_precision` on the best device."""
    return PRECISIONS[best_precision(best_device(), half_on_cpu)]


@cache
def announce(what: str, device: torch.device, dtype: torch.dtype) -> None:
    """Log where a model runs, once."""
    place = torch.cuda.get_device_name(device) if device.type == "cuda" else f"the {device.type.upper()}"
    logger.info("%s runs on %s in %s.", what, place.replace("MPS", "Apple GPU"), str(dtype).removeprefix("torch."))


def total_memory(device: torch.device) -> int:
    """In bytes. Apple's GPU shares the machine's."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return psutil.virtual_memory().total


def free_memory(device: torch.device) -> int:
    """In bytes. Blocks that PyTorch holds for reuse count as free."""
    if device.type == "cuda":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + reusable
    return psutil.virtual_memory().available


def release_memory() -> None:
    """Call this after dropping the last reference to a model, to give its memory back."""
    gc.collect()
    if (kind := best_device().type) != "cpu":
        getattr(torch, kind).empty_cache()
