"""`dsg forget`: removes the people who withdrew their consent from a run and from the cache."""

from .plan import Forgetting, readmit
from .target import Target

__all__ = ["Forgetting", "Target", "readmit"]
