"""read a corpus, a study or a table into a dataset"""

from pathlib import Path

from ..presets import choose_preset
from .common import Options, Parser, add_out, add_preset, at_least, given_fields, say


def add_interview_options(parser: Parser) -> None:
    add = parser.add_argument_group("reading interviews").add_argument
    add("--participant", metavar="NAME", help="the speaker whose words count")
    add("--interviewer", metavar="NAME", nargs="+", action="extend", help="speakers whose words do not count")
    add("--participant-only", action="store_true", help="input that names no speakers holds only the participant")
    add("--participant-channel", metavar="N", type=at_least(1), help="in a recording; 1 is left, 2 is right")
    add("--asr", metavar="NAME", help="the Whisper model for recordings, in place of the preset's")
    add("--language", metavar="CODE", help="of recordings, such as en or zh (default: detected)")
    add("--scale", choices=("phq8", "phq9"), help="where neither the column names nor a model say")
    add("--audio", metavar="SET", help="a corpus's audio feature set, or none")
    add("--video", metavar="SET", help="a corpus's video feature set, or none")
    add("--text-columns", metavar="NAME", nargs="+", help="default: text*")
    add("--speaker-column", metavar="NAME")


def add_source_options(parser: Parser) -> None:
    parser.add_argument("source", metavar="SOURCE", type=Path, help="a corpus or study folder, or one table")
    add = parser.add_argument_group("reading a source").add_argument
    add("--corpus", choices=("edaic", "daic-woz", "cmdc", "study", "table"), help="recognised when left out")
    add("--exclude", metavar="ID", nargs="+", action="extend", help="interviews to leave out")
    for name in ("id", "score", "person", "split", "gender"):
        add(f"--{name}-column", metavar="NAME")
    add("--item-columns", metavar="NAME", nargs="+", help="the PHQ items in order, in place of a total")
    add_interview_options(parser)


def add_options(parser: Parser) -> None:
    add_out(parser, "DATA")
    add_source_options(parser)
    add_preset(parser)


def execute(options: Options) -> None:
    from datasets_dsg import ReadOptions, sources
    from datasets_dsg.folder import read_account

    reading = choose_preset(options.get("preset"), options.get("llm")).reading | given_fields(options, ReadOptions)
    sources.prepare(options["source"], options["out"], options.get("corpus"), **reading)
    say(read_account(options["out"]))
