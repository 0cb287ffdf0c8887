"""A network from outside this package, with the source files that identify it and travel with its checkpoints."""

import hashlib
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .configuration_dsg import DsgConfig
from .errors import DsgError

# Where a checkpoint keeps the source files.
CODE_FOLDER = "architecture"
_NEVER_COPIED = {"dsg", "datasets_dsg", "modeling_dsg", "__main__", *sys.stdlib_module_names}


@dataclass(frozen=True)
class Architecture:
    # As "module:Class".
    entry: str
    # By relative path: the module's file, and the neighbouring files that it imports.
    sources: dict[str, bytes]
    network: type[nn.Module]

    @classmethod
    def named(cls, name: str) -> "Architecture":
        """From "module:Class" or "path/to/file.py:Class". A module is looked for in the working folder first."""
        module, _, class_name = name.rpartition(":")
        if module.endswith(".py"):
            path = Path(module).expanduser().resolve()
            if not path.is_file():
                raise DsgError(f"The architecture's file {module} does not exist. Check its path.")
            return cls.from_folder(path.parent, f"{path.stem}:{class_name}")
        package = module.partition(".")[0]
        spec = package.isidentifier() and (PathFinder.find_spec(package, [str(Path.cwd())]) or find_spec(package))
        if not spec:
            raise DsgError(f"The module of {name} was not found. Run this in its folder, or write FILE.py:CLASS.")
        return cls.from_folder(Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))).parent, name)

    @classmethod
    def from_folder(cls, root: Path, entry: str) -> "Architecture":
        module, _, class_name = entry.partition(":")
        if (package := module.partition(".")[0]) in _NEVER_COPIED:
            raise DsgError(f"{entry} shares its module's name with DSG or Python. Put the class in a file of yours.")
        local = _local_modules(root) | {package}
        with _importing_afresh(root, local):
            try:
                network = getattr(import_module(module), class_name, None)
            except Exception as error:  # Whatever the user's code raises.
                raise DsgError(f"{entry} could not be imported ({type(error).__name__}: {error}). Mend it.") from error
            files = (getattr(sys.modules[name], "__file__", None) for name in _loaded(local))
            sources = {Path(file).relative_to(root).as_posix(): Path(file).read_bytes() for file in files if file}
        if not (isinstance(network, type) and issubclass(network, nn.Module)):
            raise DsgError(f"{module} has no class {class_name} that derives from torch.nn.Module. Check the name.")
        return cls(entry, dict(sorted(sources.items())), network)

    @property
    def record(self) -> dict[str, Any]:
        """What `DsgConfig.network` holds."""
        return {"entry": self.entry, "files": {name: source_digest(code) for name, code in self.sources.items()}}

    def build(self, config: DsgConfig, outputs: int) -> nn.Module:
        # `from_pretrained` builds without memory and fills in what was saved, so any other tensor would hold garbage.
        with torch.device("cpu"):
            network = self.network(config, outputs, **config.network_options or {})
        for module in network.modules():
            module._non_persistent_buffers_set.clear()
        return network


def source_digest(code: bytes) -> str:
    """The same on Windows, where git changes the line endings."""
    return hashlib.sha256(code.replace(b"\r\n", b"\n")).hexdigest()[:32]


def _local_modules(root: Path) -> set[str]:
    """What counts as the network's code if it is imported. An installed package's neighbours are only libraries."""
    if str(root) in (*site.getsitepackages(), site.getusersitepackages()):
        return set()
    packages = {path.parent.name for path in root.glob("*/__init__.py")}
    return (packages | {path.stem for path in root.glob("*.py")}) - _NEVER_COPIED


def _loaded(packages: set[str]) -> list[str]:
    return [name for name in sys.modules if name.partition(".")[0] in packages]


@contextmanager
def _importing_afresh(root: Path, packages: set[str]) -> Iterator[None]:
    """What runs must be what is on disk now, and neither an earlier import of the same name nor stale bytecode."""
    earlier = {name: sys.modules.pop(name) for name in _loaded(packages)}
    path, bytecode = sys.path, sys.pycache_prefix
    with tempfile.TemporaryDirectory() as unused:
        sys.path, sys.pycache_prefix = [str(root), *path], unused
        invalidate_caches()
        try:
            yield
        finally:
            sys.path, sys.pycache_prefix = path, bytecode
            for name in _loaded(packages):
                del sys.modules[name]
            sys.modules.update(earlier)
