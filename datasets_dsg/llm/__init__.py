"""Language models: the back ends and the reply cache. Nothing here knows what the prompts are about."""

from .backend import Backend
from .options import LLMOptions
from .request import BadReply, Reply, Request
from .rounds import Conversation, Outcome, describe_first_round, run_conversations
from .shared import free_backends, shared_backend

__all__ = [
    "Backend",
    "BadReply",
    "Conversation",
    "LLMOptions",
    "Outcome",
    "Reply",
    "Request",
    "describe_first_round",
    "free_backends",
    "run_conversations",
    "shared_backend",
]
