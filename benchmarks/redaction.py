"""How much `--redact` removes from PriMock57, and whether the findings stay the same.

    python benchmarks/redaction.py UTTERANCES.csv [IDENTIFIERS.csv] [--development] [--lower-case] [--findings]

UTTERANCES has `consultation`, `speaker` (doctor, patient) and `text`. IDENTIFIERS has `consultation`, `kind` and
`words`, a row for each identifier; it quotes the corpus, so it is not part of the project. Every third consultation,
from the first, was used for development, and the others are reported.
"""

import argparse
import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from datasets_dsg.findings import Finder
from datasets_dsg.options import ReadOptions
from datasets_dsg.reading import read_interview
from datasets_dsg.record import Interview
from datasets_dsg.redaction import Redactor
from modeling_dsg.scales import ITEMS

# What may stand between an identifier's words, and need not be removed.
BETWEEN = r"(?:\W+(?:um|uh|eh|er|of|the|and|on|in))*\W+"


def by_consultation(path: Path) -> dict[str, list[dict[str, str]]]:
    rows = defaultdict(list)
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            rows[row["consultation"]].append(row)
    return rows


def as_recognised(text: str) -> str:
    return " ".join(re.findall(r"[\w']+", text.lower()))


def interview_of(rows: list[dict[str, str]], lower_case: bool) -> Interview:
    said = [(row["speaker"], " ".join(re.sub("<[^>]*>", "", row["text"]).split())) for row in rows]
    interview = read_interview([pair for pair in said if re.search(r"\w", pair[1])], ReadOptions(participant="patient"))
    if lower_case:
        turns = [replace(t, text=as_recognised(t.text), question=as_recognised(t.question)) for t in interview.turns]
        interview = replace(interview, turns=turns)
    return interview


def mentions(words: str, texts: list[str]) -> Iterator[set[tuple[int, int]]]:
    """Each mention, as the text and offset of each of its words."""
    phrase = re.compile(rf"\b{BETWEEN.join(f'({re.escape(word)})' for word in words.split())}\b", re.IGNORECASE)
    for index, text in enumerate(texts):
        for match in phrase.finditer(text):
            yield {(index, match.start(group)) for group in range(1, phrase.groups + 1)}


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"


def measure_removal(interviews: dict[str, Interview], labels: dict[str, list[dict[str, str]]], show: bool) -> None:
    """An identifier counts as removed only if every word of every mention is."""
    total, removed = Counter[str](), Counter[str]()
    words = needless = 0
    for name, interview in interviews.items():
        texts, found = interview.dialogue, Redactor().find(interview)
        covered = {(n, offset) for n, spans in enumerate(found) for at in spans for offset in range(at.start, at.end)}
        labelled: set[tuple[int, int]] = set()
        for label in labels.get(name, []):
            if not (places := set().union(*mentions(label["words"], texts))):
                continue  # The doctor's last words are in no turn.
            labelled |= places
            total[label["kind"]] += 1
            removed[label["kind"]] += places <= covered
            if show and not places <= covered:
                print("missed:", name, label["words"], [texts[n][at : at + 20] for n, at in places - covered])
        words += sum(len(text.split()) for text in texts)
        for n, spans in enumerate(found):
            for at in spans:
                if not any((n, offset) in labelled for offset in range(at.start, at.end)):
                    needless += len(texts[n][at.start : at.end].split())
                    if show:
                        print("needless:", name, at.kind, texts[n][at.start : at.end])
    for kind in sorted(total):
        print(f"{kind}: {share(removed[kind], total[kind])} removed")
    print(f"all: {share(removed.total(), total.total())} removed")
    print(f"other words removed: {share(needless, words)}")


def measure_findings(interviews: list[Interview]) -> None:
    finder = Finder()
    pairs = list(zip(finder.check(interviews), finder.check(list(map(Redactor().redact, interviews))), strict=True))
    statuses = [(before.status(item), after.status(item)) for before, after in pairs for item in ITEMS]
    discussed = [pair for pair in statuses if set(pair) != {"not discussed"}]
    for title, chosen in (("items", statuses), ("items discussed in either", discussed)):
        print(f"{title} with the same status: {share(sum(before == after for before, after in chosen), len(chosen))}")
    print(f"the same self-harm level: {share(sum(a.level == b.level for a, b in pairs), len(pairs))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("utterances", type=Path)
    parser.add_argument("identifiers", type=Path, nargs="?")
    parser.add_argument("--development", action="store_true", help="the third that the rules were written on")
    parser.add_argument("--lower-case", action="store_true", help="without capitals or punctuation")
    parser.add_argument("--findings", action="store_true", help="also compare the findings")
    parser.add_argument("--show", action="store_true", help="print the misses and what was removed needlessly")
    options = parser.parse_args()
    consultations = sorted(by_consultation(options.utterances).items())
    interviews = {
        name: interview_of(rows, options.lower_case)
        for index, (name, rows) in enumerate(consultations)
        if (index % 3 == 0) == options.development
    }
    if options.identifiers:
        measure_removal(interviews, by_consultation(options.identifiers), options.show)
    if options.findings:
        measure_findings(list(interviews.values()))


if __name__ == "__main__":
    main()
