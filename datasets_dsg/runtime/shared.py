"""One back end for each model, so that every step that uses it shares its weights."""

from weakref import WeakValueDictionary

from modeling_dsg.errors import DsgError

from .backend import Backend
from .options import LLMOptions

_local_backends: WeakValueDictionary[str, Backend] = WeakValueDictionary()


def shared_backend(options: LLMOptions) -> Backend:
    """No weights are loaded yet. They go with the back end's last user, or at `free_backends`."""
    if options.is_remote:
        if options.precision:
            raise DsgError("--precision applies only to a model in this process, not to --llm openai:MODEL.")
        # The SDK is loaded only when the user names a remote model.
        from .batch import BatchLLM
        from .direct import DirectLLM

        prefix, _, model = options.llm.partition(":")
        return (DirectLLM if prefix == "openai" else BatchLLM)(model, options)
    if options.base_url or options.temperature is not None or options.reasoning_effort:
        raise DsgError("--base-url, --temperature and --reasoning-effort apply only to --llm openai:MODEL.")
    from .local import LocalLLM

    backend = LocalLLM(options)
    return _local_backends.setdefault(repr(backend.settings), backend)


def free_backends() -> None:
    for backend in list(_local_backends.values()):
        backend.free()
