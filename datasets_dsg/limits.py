"""Limits on input, far above real use. Anything past one is refused before it is parsed."""

from modeling_dsg.errors import DsgError

MIB = 2**20
TRANSCRIPT_BYTES = 16 * MIB
# A Word document's markup is many times its text.
DOCUMENT_BYTES = 64 * MIB
TABLE_BYTES = 512 * MIB
# What a cell of a table takes in memory, beside its text.
CELL_BYTES = 16
FEATURE_BYTES = 1024 * MIB
UNPACKED_ARCHIVE_BYTES = 16 * 1024 * MIB
TURNS = 5_000
# Of speech. Subtitles with a cue for each word have the most.
LINES = 60_000
SPEAKERS = 200
CHARACTERS = 2_000_000
SECONDS = 24 * 3600
RECORDING_SECONDS = 4 * 3600


def check_size(name: object, size: int, limit: int) -> None:
    if size > limit:
        raise DsgError(
            f"{name} holds {size / MIB:,.0f} MiB, and the limit is {limit // MIB:,} MiB. "
            "Check that it is the right file, or split it."
        )


def check_lines(name: str, count: int, limit: int = LINES) -> None:
    if count > limit:
        raise DsgError(f"{name} has {count:,} lines, and the limit is {limit:,}. Check that this is one interview.")
