"""Until its callers import from `options` and `dsg.recipes`."""

from ..recipes import RECIPES  # noqa: F401
from .options import TrainOptions  # noqa: F401
