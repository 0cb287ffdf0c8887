"""Varies dialogues as speakers, transcribers and recognisers would, and cuts them as the finder will."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np
from numpy.typing import NDArray

from datasets_dsg.findings.network import DENIED, NOTHING, PAST, REPORTED, SELF_HARM, VERDICTS
from datasets_dsg.findings.statements import Statement, statements
from datasets_dsg.languages.identify import HAN
from datasets_dsg.languages.sentences import without_tags
from datasets_dsg.record import Turn
from modeling_dsg.scales import ITEMS

from .dialogues import POSTS, SPEECH, Dialogue, Line

# (statements, items, verdicts): the verdicts that the labels allow.
Allowed = NDArray[np.bool_]
# How often a source is seen in an epoch, where that is not once. What only the context decides is slow to be learnt.
REPEATS = {"en-sentences": 0.25, "zh-sentences": 0.3, "en-drills": 0.3, "mts-dialog": 0.6, "self-harm-zh": 1.3}
REPEATS |= dict.fromkeys(("en-assessments", "zh-assessments", "en-harm-answers", "zh-harm-answers"), 1.5)
REPEATS |= dict.fromkeys(("en-hard-times", "en-levels", "en-whose-and-when", "zh-messages"), 1.5)
REPEATS |= dict.fromkeys(("en-everyday", "zh-everyday", "en-images", "en-corrections", "zh-corrections"), 2)
# A statement takes a line's label if it holds this much of the line. With less, the label is only allowed.
ENOUGH_OF_A_LINE = 0.6
LONGEST_INSERTION = 8
LINES_BEFORE_AN_INSERTION = (1, 1, 1, 2, 3, 10)
_SUFFIXES = {"+": REPORTED, "-": DENIED, "<": PAST}
_HARM = {name: [verdict] for verdict, name in enumerate(VERDICTS)}
_HARM |= {"thoughts": [REPORTED], "any": list(range(PAST, len(VERDICTS))), "not": [NOTHING, DENIED]}
# Of two labels in one statement, the later of these holds.
_PRECEDENCE = ["nothing", "denied", "past", "possible", "reported", "urgent"]
_FILLERS = ["um,", "uh,", "like,", "you know,", "I mean,", "sort of", "erm", "um", "uh"]
_CLUTTER = [
    "😭😂🔥",
    "💀🙈✨🥲",
    "www.shop.test/p?id=7f3k&ref=zz ",
    "http://t.test/Xq81 ",
    "#@%&! ",
    "مرحبا بكم ",
    "hahaha",
]
_OPEN_QUESTIONS = {
    False: ["How are things?", "What brings you here today?", "What has been on your mind?", "Mm.", "Go on.", "Okay."],
    True: ["最近过得如何？", "今天想聊些什么？", "你心里在想什么？", "然后呢？", "请继续说。", "嗯。"],
}


def parse_label(label: str) -> tuple[int, list[int]]:
    """The item, and the verdicts that the label stands for."""
    label = label.removesuffix("?")
    if label.startswith("harm:"):
        return SELF_HARM, _HARM[label.removeprefix("harm:")]
    return ITEMS.index(label[:-1]), [_SUFFIXES[label[-1]]]


def _allowed(labels: Sequence[str]) -> Allowed:
    allowed = np.zeros((len(ITEMS), len(VERDICTS)), bool)
    allowed[:, NOTHING] = True
    allowed[:SELF_HARM, : REPORTED + 1] |= "items?" in labels
    certain = (parse_label(label) for label in labels if not label.endswith("?"))
    for item, verdicts in sorted(certain, key=lambda parsed: _PRECEDENCE.index(VERDICTS[parsed[1][0]])):
        allowed[item] = np.isin(range(len(VERDICTS)), verdicts)
    for item, verdicts in (parse_label(label) for label in labels if label.endswith("?") and label != "items?"):
        allowed[item, verdicts] = True
    return allowed


def labelled_statements(lines: Sequence[Line]) -> tuple[list[Statement], Allowed]:
    turns: list[Turn] = []
    labelled: dict[int, list[tuple[int, int, Line]]] = {}
    for line in lines:
        if line.question or not turns:
            turns.append(Turn("", line.question))
        before = turns[-1].text
        turns[-1] = replace(turns[-1], text=f"{before}{line.text} ")
        if line.labels:
            labelled.setdefault(len(turns), []).append((len(before), len(before) + len(line.text), line))
    said = statements(turns)
    allowed = np.zeros((len(said), len(ITEMS), len(VERDICTS)), bool)
    for index, place in enumerate(statement.place for statement in said):
        labels = []
        for start, end, line in labelled.get(place.turn, []):
            if (shared := min(end, place.end) - max(start, place.start)) > 0:
                is_enough = shared >= ENOUGH_OF_A_LINE * (end - start)
                labels += [label if is_enough else f"{label.removesuffix('?')}?" for label in line.labels]
        allowed[index] = _allowed(labels)
    return said, allowed


def as_recognised(text: str, apostrophes: bool = False) -> str:
    """In lower case and without punctuation."""
    text = without_tags(text).lower().replace("’", "'")
    return " ".join(re.sub(r"[^\w']", " ", text if apostrophes else text.replace("'", "")).split())


def _disfluent(text: str, random: Random) -> str:
    words = []
    for word in text.split():
        if (draw := random.random()) < 0.07:
            words.append(random.choice(_FILLERS) if draw < 0.04 else word + random.choice(["", ",", "-"]))
        words.append(word)
    return " ".join(words)


def _is_chinese(dialogue: Dialogue) -> bool:
    return any(HAN.search(line.text) for line in dialogue.lines[:3])


def _small_talk(dialogues: Sequence[Dialogue]) -> Iterator[str]:
    unlabelled = (dialogue for dialogue in dialogues if not any(line.labels for line in dialogue.lines))
    return (line.text for dialogue in unlabelled for line in dialogue.lines if 15 < len(line.text) < 110)


def _inserted(lines: list[Line], host: Dialogue, random: Random) -> list[Line]:
    """Inside a stretch of other talk, so that neither its style nor its brevity gives a label away."""
    # Whole turns follow, since a bare answer means nothing without its question.
    openings = [index for index, line in enumerate(host.lines) if line.question] or list(range(len(host.lines)))
    at = random.choice(openings)
    earliest = at - random.choice(LINES_BEFORE_AN_INSERTION)
    first = max((index for index in openings if index <= earliest), default=at)
    return [*host.lines[first:at][: at - earliest], *lines, *host.lines[at : at + random.randint(0, 1)]]


def _buried(line: Line, chat: Sequence[str], random: Random) -> list[Line]:
    """Inside one run-on sentence about something else, or after links and emoji."""
    before, after = (" ".join(as_recognised(random.choice(chat), True).split()[: random.randint(5, 18)]) for _ in "ab")
    if random.random() < 0.15:
        before, after = random.choice(_CLUTTER) * random.randint(2, 14), ""
    return [Line(before, question=line.question), Line(as_recognised(line.text, True), line.labels), Line(after)]


def _transcribed(lines: list[Line], random: Random) -> list[Line]:
    if (draw := random.random()) < 0.22:
        apostrophes = draw < 0.16
        return [
            Line(as_recognised(line.text, apostrophes), line.labels, as_recognised(line.question, apostrophes))
            for line in lines
        ]
    if draw < 0.3:
        return [replace(line, text=re.sub(r"\.$", random.choice([",", ",", ""]), line.text)) for line in lines]
    return lines


def epoch(dialogues: Sequence[Dialogue], random: Random) -> Iterator[Dialogue]:
    """Each dialogue, as often as its source is due, and differently each time."""
    hosts: dict[bool, list[Dialogue]] = {False: [], True: []}
    for dialogue in dialogues:
        if len(dialogue.lines) > 2 * LONGEST_INSERTION and dialogue.source not in POSTS:
            hosts[_is_chinese(dialogue)].append(dialogue)
    chat = {is_chinese: list(_small_talk(talks)) for is_chinese, talks in hosts.items()}
    for dialogue in dialogues:
        is_chinese = _is_chinese(dialogue)
        for _ in range(int(REPEATS.get(dialogue.source, 1) + random.random())):
            lines = list(dialogue.lines)
            if not lines[0].question and random.random() < 0.4:
                lines[0] = replace(lines[0], question=random.choice(_OPEN_QUESTIONS[is_chinese]))
            if dialogue.source not in SPEECH and not is_chinese and random.random() < 0.25:
                lines = [replace(line, text=_disfluent(line.text, random)) for line in lines]
            if len(lines) == 1 and len(lines[0].text.split()) > 4 and random.random() < 0.3:
                lines = _buried(lines[0], chat[False], random)
            elif len(lines) <= LONGEST_INSERTION and random.random() < 0.3:
                # People go on talking, and what they say next shares no label.
                lines.append(Line(random.choice(chat[is_chinese])))
            if len(lines) <= LONGEST_INSERTION and random.random() < (0.12 if is_chinese else 0.3):
                lines = _inserted(lines, random.choice(hosts[is_chinese]), random)
            yield replace(dialogue, lines=_transcribed(lines, random))
