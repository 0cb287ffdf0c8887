"""How to read a source. Each field is an option of `dsg prepare`."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    # Who is who in a transcript.
    participant: str | None = None
    interviewer: Sequence[str] = ()
    participant_only: bool = False
    # For recordings: the participant's channel, counted from 1; the Whisper model; and its language code.
    participant_channel: int | None = None
    asr: str = "openai/whisper-small"
    language: str | None = None
    # Columns of a table or of a study's labels, where they have other names.
    scale: str | None = None
    id_column: str | None = None
    score_column: str | None = None
    item_columns: Sequence[str] = ()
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
    # Ids to leave out. The dataset card lists them.
    exclude: Sequence[str] = ()
