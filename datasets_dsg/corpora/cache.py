"""Keeps each interview once it is read and pooled, so that an interrupted or repeated reading resumes."""

import json
from collections.abc import Collection
from dataclasses import asdict, replace

import safetensors.numpy
from pydantic import TypeAdapter

from ..attribution import Attribution
from ..read.roles import hidden_name
from ..record import FRAME_MODALITIES, Aside, Interview, Steps, Turn
from ..runtime.store import REPLIES, Store, personal_stores

_ATTRIBUTION = TypeAdapter[Attribution | None](Attribution | None)


def without_names(interview: Interview) -> Interview:
    """As it may be kept under --redact: speakers go by their roles alone."""
    if not (attribution := interview.attribution):
        return interview
    speakers = (
        replace(speaker, name=speaker.name if speaker.name in ("", hidden_name(speaker.name)) else "[NAME]", samples=())
        for speaker in attribution.speakers
    )
    return replace(interview, attribution=replace(attribution, speakers=tuple(speakers)))


def keep(key: str, version: str, interview: Interview) -> None:
    """Another `version` replaces the entry under the same `key`."""
    steps: dict[str, Steps] = {modality: getattr(interview, modality) for modality in FRAME_MODALITIES}
    words = {
        "turns": list(map(asdict, interview.turns)),
        "set_aside": list(map(asdict, interview.set_aside)),
        "repairs": interview.repairs,
        "attribution": _ATTRIBUTION.dump_python(interview.attribution),
    } | {modality: list(pooled.names) for modality, pooled in steps.items()}
    arrays = safetensors.numpy.save({modality: pooled.values.copy(order="C") for modality, pooled in steps.items()})
    store = Store("interviews")
    store.file([(interview.fingerprint, key)])
    store.put({key: b"\n".join([version.encode(), json.dumps(words).encode(), arrays])})


def recall(key: str, version: str) -> Interview | None:
    stored_version, _, entry = (Store("interviews").get(key) or b"").partition(b"\n")
    if stored_version != version.encode():
        return None
    words, _, arrays = entry.partition(b"\n")
    stored, values = json.loads(words), safetensors.numpy.load(arrays)
    audio, video = (Steps(stored[modality], values[modality]) for modality in FRAME_MODALITIES)
    return Interview(
        [Turn(**fields) for fields in stored["turns"]],
        audio,
        video,
        stored["repairs"],
        set_aside=[Aside(**fields) for fields in stored["set_aside"]],
        attribution=_ATTRIBUTION.validate_python(stored["attribution"]),
    )


def discard(people: Collection[str]) -> None:
    """All that reading has cached under these `person_key`s. Somebody may be known to have withdrawn only once read."""
    for store in personal_stores() if people else ():
        if store.name != REPLIES and (keys := store.keys_of(people)):
            store.remove(keys)
