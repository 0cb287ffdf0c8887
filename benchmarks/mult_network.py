"""MulT (Tsai et al., 2019) from the `MMSA` package, as a second baseline for training speed."""

from easydict import EasyDict
from MMSA import get_config_regression
from MMSA.models.singleTask import MULT
from torch import Tensor, nn

from modeling_dsg import DsgConfig

# The fastest of the three sizes that MMSA ships.
SIZE = "mosei"


class MultNetwork(nn.Module):
    def __init__(self, config: DsgConfig) -> None:
        super().__init__()
        settings = dict(get_config_regression("mult", SIZE))
        # DSG has dropout only on the residual branches, so the baseline is spared the rest too.
        settings |= {name: 0.0 for name in settings if "dropout" in name} | {"res_dropout": config.dropout}
        self.network = MULT(EasyDict(settings, feature_dims=list(config.modalities.values()), train_mode="regression"))

    def forward(self, inputs: dict[str, Tensor], _mask: Tensor, _summary: Tensor) -> Tensor:
        return self.network(inputs["text"], inputs["audio"], inputs["video"])["M"][:, 0]
