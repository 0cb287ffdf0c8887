"""Where sentences end, in English and Chinese."""

import re

# A full stop ends no sentence in a list number, a decimal, a title or a Latin abbreviation.
_SENTENCE_END = re.compile(
    r"""(?:(?<!^\d)(?<!^\d\d)(?<!\be\.g)(?<!\bi\.e)(?<!\b[DM]r)(?<!\bMrs)(?<!\bMs)(?<!\bvs)(?<!\.)\.(?!\.)|[!?])
        ["'”’)*]*(?=\s|$)|[。！？][”’」）]*""",
    re.MULTILINE | re.VERBOSE,
)


def sentence_ends(text: str) -> list[int]:
    return [match.end() for match in _SENTENCE_END.finditer(text)]


def sentences(text: str) -> list[str]:
    """Split after each sentence. The pieces join up to the text, so the last may be unfinished."""
    ends = sentence_ends(text)
    return [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True) if start < end]
