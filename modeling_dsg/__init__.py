"""DSG as a transformers model. Importing this package registers it with the Auto classes."""

from importlib import import_module

from transformers import AutoConfig, AutoModel, AutoProcessor

from .architecture import Architecture
from .configuration_dsg import DsgConfig
from .errors import DsgError
from .fusion import NetworkOutput
from .inputs import NetworkInputs
from .modeling_dsg import DsgModel, DsgOutput
from .processing_dsg import DsgProcessor

AutoConfig.register(DsgConfig.model_type, DsgConfig)
AutoModel.register(DsgConfig, DsgModel)
AutoProcessor.register(DsgConfig, DsgProcessor)
# A saved folder then carries this code, and loads where the package is not installed.
DsgConfig.register_for_auto_class()
DsgModel.register_for_auto_class("AutoModel")
DsgProcessor.register_for_auto_class("AutoProcessor")
# Release 0.2's checkpoints keep their exact scores. This file is not copied into a checkpoint, nor is that kernel.
DsgProcessor.embedders["int8"] = lambda source: import_module("datasets_dsg.runtime.embedding").DeviceEmbedder(
    source, allow_int8=True
)

__all__ = [
    "Architecture",
    "DsgConfig",
    "DsgError",
    "DsgModel",
    "DsgOutput",
    "DsgProcessor",
    "NetworkInputs",
    "NetworkOutput",
]
