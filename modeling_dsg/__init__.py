"""DSG as a transformers model. Importing this package registers it with the Auto classes."""

from transformers import AutoConfig, AutoModel, AutoProcessor

from .configuration_dsg import DsgConfig
from .errors import DsgError
from .modeling_dsg import DsgModel, DsgOutput
from .processing_dsg import DsgProcessor

AutoConfig.register(DsgConfig.model_type, DsgConfig)
AutoModel.register(DsgConfig, DsgModel)
AutoProcessor.register(DsgConfig, DsgProcessor)
# A saved folder then carries this code, and loads where the package is not installed.
DsgConfig.register_for_auto_class()
DsgModel.register_for_auto_class("AutoModel")
DsgProcessor.register_for_auto_class("AutoProcessor")

__all__ = ["DsgConfig", "DsgError", "DsgModel", "DsgOutput", "DsgProcessor"]
