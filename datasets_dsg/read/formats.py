"""Well-known formats that DSG does not read, each with what to export instead."""

from modeling_dsg.errors import DsgError

from .files import File

_AS_DOCX = "Save it as .docx or plain text."
_AS_TABLE = "Save it as XLSX or CSV."
_AS_SUBTITLES = "Convert it to WebVTT or SRT."
_AS_TURNS = "Export the turns as CSV, with speaker, start, end and text."
_AS_FRAMES = "Write it as CSV, with a header and a time column."
UNREAD_FORMATS = {
    ".pdf": ("a PDF", "Export the transcript as .docx or plain text."),
    ".doc": ("an old Word document", _AS_DOCX),
    ".rtf": ("rich text", _AS_DOCX),
    ".odt": ("an OpenDocument text", _AS_DOCX),
    ".pages": ("a Pages document", _AS_DOCX),
    ".gdoc": ("a link to a Google Doc", "Download the document as .docx."),
    ".html": ("a web page", _AS_DOCX),
    ".htm": ("a web page", _AS_DOCX),
    ".xml": ("XML", "Export it as CSV or plain text."),
    ".cha": ("a CHAT transcript", "Export it from CLAN as SRT (CHAT2SRT), or write a `Name: words` line a turn."),
    ".eaf": ("an ELAN file", "In ELAN, export it as tab-delimited text, and head the columns tier, start, end, text."),
    ".textgrid": ("a Praat TextGrid", "In Praat, choose Down to Table, and save that as a tab-separated file."),
    ".trs": ("a Transcriber file", _AS_TURNS),
    ".exb": ("an EXMARaLDA file", _AS_TURNS),
    ".otr": ("an oTranscribe file", "Export it as plain text."),
    ".stm": ("a NIST segment list", _AS_TURNS),
    ".ctm": ("a NIST word list", _AS_TURNS),
    ".rttm": ("an RTTM file, which has no words", "Put it in one folder with its recording, and name the folder."),
    ".ass": ("a SubStation subtitle file", _AS_SUBTITLES),
    ".ssa": ("a SubStation subtitle file", _AS_SUBTITLES),
    ".ttml": ("a TTML subtitle file", _AS_SUBTITLES),
    ".dfxp": ("a TTML subtitle file", _AS_SUBTITLES),
    ".scc": ("a Scenarist caption file", _AS_SUBTITLES),
    ".nvp": ("an NVivo project", "Export each transcript as .docx or plain text."),
    ".nvpx": ("an NVivo project", "Export each transcript as .docx or plain text."),
    ".qdpx": ("a REFI-QDA project", "Export each transcript as .docx or plain text."),
    ".zoom": ("a Zoom recording that was never converted", "Open it in Zoom, which converts it."),
    ".xls": ("an old Excel workbook", _AS_TABLE),
    ".xlsb": ("a binary Excel workbook", _AS_TABLE),
    ".ods": ("an OpenDocument spreadsheet", _AS_TABLE),
    ".numbers": ("a Numbers spreadsheet", _AS_TABLE),
    ".gsheet": ("a link to a Google Sheet", "Download the sheet as XLSX or CSV."),
    ".rds": ("an R data file", "Write it with write.csv()."),
    ".rdata": ("an R data file", "Write it with write.csv()."),
    ".rda": ("an R data file", "Write it with write.csv()."),
    ".sas7bdat": ("a SAS data set", _AS_TABLE),
    ".xpt": ("a SAS transport file", _AS_TABLE),
    ".por": ("an SPSS portable file", "Save it as .sav or CSV."),
    ".qsf": ("a Qualtrics survey without its responses", "Export the responses as CSV, with choice text."),
    ".arff": ("an ARFF file", "Have openSMILE write its frames as CSV, with -lldcsvoutput."),
    ".htk": ("an HTK feature file", _AS_FRAMES),
    ".npy": ("a NumPy array", _AS_FRAMES),
    ".mat": ("a MATLAB file", _AS_FRAMES),
}
# How some of them begin, whatever the file is called.
_BEGINNINGS = {
    b"%PDF": ".pdf",
    b"{\\rtf": ".rtf",
    b"@UTF8": ".cha",
    b"@Begin": ".cha",
    b"@relation": ".arff",
    b"@RELATION": ".arff",
    b'File type = "ooTextFile': ".textgrid",
    b"[Script Info]": ".ass",
    b"<?xml": ".xml",
    b"<!DOCTYPE html": ".html",
    b"<html": ".html",
}


def refuse_unread_format(name: str, suffix: str) -> None:
    if suffix in UNREAD_FORMATS:
        what, remedy = UNREAD_FORMATS[suffix]
        raise DsgError(f"{name} is {what} ({suffix}), and DSG does not read that. {remedy}")


def check_format(file: File) -> None:
    refuse_unread_format(file.name, file.suffix)
    head = file.content[:100].lstrip(b"\xef\xbb\xbf \r\n")
    refuse_unread_format(file.name, next((own for start, own in _BEGINNINGS.items() if head.startswith(start)), ""))
