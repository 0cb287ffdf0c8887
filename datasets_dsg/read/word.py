"""A Word document's text, as it reads with its tracked changes accepted."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from xml.etree import ElementTree

from modeling_dsg.errors import DsgError

from .. import limits
from .files import File, tidy

# Properties, deleted and moved text, and the second copy of a text box.
_NOT_READ = {"pPr", "rPr", "del", "moveFrom", "Fallback"}
_HEADING_STYLE = re.compile(r"(?:Heading|berschrift|Titre|Ttulo|Kop)\d|(?:Sub)?[Tt]itle")
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}


def document_text(file: File) -> str:
    """A line for each paragraph, and for each row of a table, with tabs between its cells. A heading begins with #."""
    return _part_text(file, "document", is_required=True)


def document_notes(file: File) -> Iterator[tuple[str, str]]:
    """Each paragraph that stands beside the text, and where."""
    for part in ("comments", "footnotes", "endnotes"):
        yield from ((line.strip(), part) for line in _part_text(file, part).splitlines())


def _part_text(file: File, part: str, is_required: bool = False) -> str:
    name = f"word/{part}.xml"
    try:
        with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
            if not is_required and name not in archive.namelist():
                return ""
            limits.check_size(f"{file.name}, unpacked,", archive.getinfo(name).file_size, limits.DOCUMENT_BYTES)
            return tidy("".join(_pieces(ElementTree.fromstring(archive.read(name)))))
    except (zipfile.BadZipFile, zlib.error, KeyError, ElementTree.ParseError, RuntimeError):
        raise DsgError(
            f"{file.name} is damaged, has a password or is no Word document. Save it again as .docx."
        ) from None


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _is_heading(element: ElementTree.Element) -> bool:
    styles = (name for style in element.findall("{*}pPr/{*}pStyle") for name in style.attrib.values())
    return any(map(_HEADING_STYLE.fullmatch, styles)) and any(element.itertext())


def _pieces(element: ElementTree.Element) -> Iterator[str]:
    tag = _tag(element)
    if tag == "tr" and len(cells := [child for child in element if _tag(child) in ("tc", "sdt")]) > 1:
        yield "\t".join(" ".join("".join(_pieces(cell)).split()) for cell in cells) + "\n"
    elif tag not in _NOT_READ:
        yield (element.text or "") if tag == "t" else "# " if _is_heading(element) else _CHARACTERS.get(tag, "")
        for child in element:
            yield from _pieces(child)
        yield "\n" if tag == "p" else ""
