"""read a corpus, a study or a table into a dataset"""

from pathlib import Path
from typing import TYPE_CHECKING

from ..presets import choose_preset
from .common import Options, Parser, add_out, add_preset, at_least, given_fields, say

if TYPE_CHECKING:
    from datasets_dsg.sources import Prepared


def add_interview_options(parser: Parser) -> None:
    add = parser.add_argument_group("reading interviews").add_argument
    add("--participant", metavar="NAME", action="append", help="the speaker whose words count; repeat for each name")
    add("--interviewer", metavar="NAME", nargs="+", action="extend", help="speakers whose words do not count")
    add("--participant-only", action="store_true", help="input that names no speakers holds only the participant")
    add("--unnamed", choices=("previous", "participant", "other"), help="whose the words under no name are")
    add("--layout", metavar="NAME|FILE", help="of text transcripts: a known one, or a TOML file (default: detected)")
    add("--encoding", metavar="NAME", help="of text files that are not Unicode, such as cp1252 (default: detected)")
    add("--participant-channel", metavar="N", type=at_least(1), help="in a recording; 1 is left, 2 is right")
    add("--speakers", metavar="N", type=at_least(1), help="how many voices share one channel (default: 2)")
    add("--asr", metavar="NAME", help="the Whisper model for recordings, in place of the preset's")
    add("--language", metavar="CODE", help="of recordings, such as en or zh (default: detected)")
    add("--scale", metavar="NAME|FILE", help="phq8, phq9, gad7, hamd17, madrs, bdi2, diagnosis, or a TOML file")
    add("--audio", metavar="NAME", help="a speech encoder for recordings, a corpus's audio feature set, or none")
    add("--video", metavar="SET", help="a corpus's video feature set, or none")
    add("--text-columns", metavar="NAME", nargs="+", help="default: text*")
    add("--speaker-column", metavar="NAME")
    add("--sheet", metavar="NAME", nargs="+", action="extend", help="of a workbook with several; their rows are joined")
    add(
        "--redact",
        action="store_true",
        help="replace names, places, employers, birth dates, addresses and numbers with placeholders, on this machine; "
        "no promise of anonymity",
    )


def add_source_options(parser: Parser) -> None:
    parser.add_argument("source", metavar="SOURCE", type=Path, help="a corpus or study folder, or one table")
    add = parser.add_argument_group("reading a source").add_argument
    add("--corpus", metavar="NAME", help="study, table, or a corpus such as edaic; recognised when left out")
    add("--exclude", metavar="ID", nargs="+", action="extend", help="interviews or people to leave out")
    for name in ("id", "score", "person", "visit", "split", "gender"):
        add(f"--{name}-column", metavar="NAME")
    add("--item-columns", metavar="NAME", nargs="+", help="the scale's items in order, in place of a total")
    add("--items-from", type=int, choices=(0, 1), help="the number that stands for an item's lowest answer")
    add_interview_options(parser)


def add_options(parser: Parser) -> None:
    add_out(parser, "DATA")
    add_source_options(parser)
    add_preset(parser)


def read_source(options: Options, out: Path, past_faults: bool = False) -> "Prepared":
    """Prepare the dataset, and say who was taken as the participant and what was not read."""
    from datasets_dsg import ReadOptions, sources
    from datasets_dsg.read.speakers import describe_attributions

    given = choose_preset(options.get("preset"), options.get("llm")).reading | given_fields(options, ReadOptions)
    prepared = sources.read_source(options["source"], out, options.get("corpus"), past_faults, **given)
    say(describe_attributions(prepared.attributions))
    say("\n".join(f"{path}: {reason}" for path, reason in prepared.unread.items()))
    say(prepared.dataset.describe())
    return prepared


def execute(options: Options) -> None:
    read_source(options, options["out"])
