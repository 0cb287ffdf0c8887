"""How to read a source. Each field is an option of `dsg prepare`, unless it says otherwise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

NOBODY_NAMED: dict[str, Any] = {
    "participant": None,
    "interviewer": (),
    "participant_only": False,
    "participant_channel": None,
}


@dataclass(frozen=True)
class ReadOptions:
    # Who is who in a transcript. Several names for the participant are all one person's.
    participant: str | Sequence[str] | None = None
    interviewer: Sequence[str] = ()
    participant_only: bool = False
    # Whose the words are that stand under no name, in a file that names speakers.
    unnamed: Literal["previous", "participant", "other"] | None = None
    # In place of those that are detected: a text's encoding, and its layout, by name or as a TOML file.
    encoding: str | None = None
    layout: str | None = None
    # For recordings: the participant's channel, counted from 1; the Whisper model; and its language code.
    participant_channel: int | None = None
    asr: str = "openai/whisper-small"
    language: str | None = None
    # How many voices share one channel. None is two, unless only one is heard.
    speakers: int | None = None
    # No options: a reviewer's corrections to the speakers of one recording. See `recordings.corrections`.
    speakers_swapped: bool = False
    reassigned: Sequence[tuple[float, float, bool]] = ()
    # A scale's name or file, and the columns of a table or of a study's labels, where they have other names.
    scale: str | None = None
    sheet: Sequence[str] = ()
    id_column: str | None = None
    score_column: str | None = None
    item_columns: Sequence[str] = ()
    # The number that stands for an item's lowest answer, where the table does not show it.
    items_from: int | None = None
    text_columns: Sequence[str] = ()
    speaker_column: str | None = None
    person_column: str | None = None
    visit_column: str | None = None
    split_column: str | None = None
    gender_column: str | None = None
    # A corpus's feature sets; "none" leaves the modality out.
    audio: str | None = None
    video: str | None = None
    # Replace names, places and numbers with placeholders.
    redact: bool = False
    # Ids, or people, to leave out. The dataset card lists them.
    exclude: Sequence[str] = ()
    # No option: `dsg screen` takes a source without scores.
    needs_labels: bool = True
    # No option: release 0.1 averaged the zeros of unvoiced frames into pitch, and its models expect that.
    unvoiced: Literal["omitted", "zero"] = "omitted"

    @property
    def participant_names(self) -> list[str]:
        return [self.participant] if isinstance(self.participant, str) else list(self.participant or ())


def options_like(features: Mapping[str, str]) -> dict[str, str]:
    """The options that make features as a dataset's or a model's record of them says."""
    return {"unvoiced": "zero", **features}
