"""A second device on a machine that has none.

Its tensors say that they are on `meta` but hold real numbers. Like a GPU it refuses an operation that mixes devices,
and like Apple's it has no doubles.
"""

from contextlib import contextmanager

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
# A GPU takes its indices from the CPU as well.
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("This device has no float64.")
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=DEVICE
        )
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})

    def tolist(self):
        return self.held.tolist()

    def __repr__(self):
        return f"OnDevice({self.held})"


def _run(operation, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    there = {id(tensor.held): tensor for tensor in tensors if isinstance(tensor, OnDevice)}
    target = kwargs.get("device")
    if not there and target != DEVICE:
        return operation(*args, **kwargs)
    checked = [args[0], *args[2:3]] if operation.overloadpacket in _INDEXING else tensors
    on_cpu = any(
        type(tensor) is not OnDevice and tensor.dim() for tensor in checked if isinstance(tensor, torch.Tensor)
    )
    if there and on_cpu and operation is not aten.copy_.default:
        raise RuntimeError(f"{operation} expected all tensors to be on the same device.")
    args, kwargs = tree_map_only(OnDevice, lambda tensor: tensor.held, (args, kwargs))
    results = operation(*args, **kwargs | ({"device": torch.device("cpu")} if target else {}))
    if (target and target != DEVICE) or (operation is aten.copy_.default and id(results) not in there):
        return results
    in_place = there if operation._schema.is_mutable else {}
    return tree_map_only(
        torch.Tensor, lambda tensor: in_place[id(tensor)] if id(tensor) in in_place else OnDevice(tensor), results
    )


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


class _PythonData(TorchFunctionMode):
    """PyTorch throws away Python's numbers on their way to `meta`, so they go by way of the CPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name in ("tensor", "as_tensor") and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if args and isinstance(args[0], OnDevice):
            if name == "new_tensor":
                return torch.tensor(args[1], **{"dtype": args[0].dtype} | kwargs).to(DEVICE)
            if name in ("__getitem__", "__setitem__"):
                parts = args[1] if isinstance(args[1], tuple) else (args[1],)
                index = tuple(torch.as_tensor(p) if isinstance(p, list | range | np.ndarray) else p for p in parts)
                values = [torch.as_tensor(value, dtype=args[0].dtype) for value in args[2:]]
                args = (args[0], index, *(value.to(DEVICE) if not value.dim() else value for value in values))
        return function(*args, **kwargs)


@contextmanager
def second_device():
    """Build models before entering: `from_pretrained` also uses `meta`."""
    with _PythonData(), _Operations():
        yield DEVICE
