"""These have moved to `Store.file` and `Interview.fingerprint`."""

from collections.abc import Iterable

from .store import digest


def owner_of(texts: Iterable[str]) -> str:
    return digest("interview", "".join("".join(texts).split()))


def claim(pairs: Iterable[tuple[str, str]]) -> None:
    """Entries that are filed under nobody go with any `forget`."""
