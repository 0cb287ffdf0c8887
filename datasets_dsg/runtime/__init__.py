"""Language models: the back ends and the reply cache. Nothing here knows what the prompts are about."""

from .backend import Backend
from .cache import open_job_keys
from .options import LLMOptions
from .request import BadReply, Reply, Request
from .rounds import Conversation, Outcome, claim_served, preview, run_conversations, together
from .shared import free_backends, shared_backend

__all__ = [
    "Backend",
    "BadReply",
    "Conversation",
    "LLMOptions",
    "Outcome",
    "Reply",
    "Request",
    "claim_served",
    "free_backends",
    "open_job_keys",
    "preview",
    "run_conversations",
    "shared_backend",
    "together",
]
