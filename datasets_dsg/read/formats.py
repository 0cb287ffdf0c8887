"""Refuses the well-known formats that DSG does not read, and says what to export instead."""

from modeling_dsg.errors import DsgError

from .files import File
from .layouts import LAYOUTS

UNREAD_FORMATS = {suffix: about for suffixes, about in LAYOUTS["unread"].items() for suffix in suffixes.split()}


def refuse_unread_format(name: str, suffix: str) -> None:
    if suffix in UNREAD_FORMATS:
        what, remedy = UNREAD_FORMATS[suffix]
        raise DsgError(f"{name} is {what} ({suffix}), and DSG does not read that. {remedy}")


def check_format(file: File) -> None:
    head = file.content[:100].lstrip(b"\xef\xbb\xbf \r\n").decode("ascii", "replace")
    begun = (suffix for suffix, starts in LAYOUTS["beginnings"].items() if head.startswith(tuple(starts)))
    for suffix in (file.suffix, *begun):
        refuse_unread_format(file.name, suffix)
