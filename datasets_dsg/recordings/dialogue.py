"""A recording's phrases become the participant's turns. What may be either speaker's is set aside."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from itertools import groupby, pairwise
from pathlib import Path

from ..attribution import Attribution, Sample, Speaker, UnclearSpeakers, describe_samples, listed
from ..options import ReadOptions
from ..read.cues import is_question, join_texts, word_count
from ..read.roles import identity
from ..read.speakers import choose_participant
from ..read.turns import PAUSE_BETWEEN_TURNS
from ..record import Aside, Interview, Turn, checked_turns
from .diarization import ANY_LEAD, CERTAIN, LIKELY, SURE, Phrase
from .sound import clock_time, listed_times

SAMPLES, SAMPLE_WORDS = 3, range(5, 31)
# "Right?" and "You know?" ask nothing.
SHORTEST_QUESTION_WORDS = 3
# "Okay" and "Mm" state nothing.
SHORTEST_STATEMENT_WORDS = 2
# An answer of so few words means little without its question, and is too short to tell a voice by.
SHORT_ANSWER_WORDS = 4
# An interviewer asks this many questions, this many times the participant's, and in this share of their turns.
FEWEST_QUESTIONS, QUESTIONS_RATIO, ASKING_SHARE = 3, 3, 0.25
# A third voice with more of the words than this may be the participant's.
PASSING_VOICE_SHARE = 0.05


class _Side(Enum):
    PARTICIPANT = auto()
    OTHER = auto()
    IN_DOUBT = auto()


def _asks(phrase: Phrase) -> bool:
    return is_question(phrase.text) and word_count(phrase.text) >= SHORTEST_QUESTION_WORDS


def _words(phrases: Sequence[Phrase]) -> int:
    return sum(word_count(phrase.text) for phrase in phrases)


def speakers_of(phrases: Sequence[Phrase], options: ReadOptions) -> list[Speaker]:
    """Each with a few sentences. With --redact these have their times, and no words."""
    speakers = []
    for name in sorted({phrase.speaker for phrase in phrases} - {""}):
        spoken = [phrase for phrase in phrases if phrase.speaker == name]
        clearest = sorted(spoken, key=lambda p: (p.certainty < SURE, word_count(p.text) not in SAMPLE_WORDS))
        chosen = sorted(clearest[:SAMPLES], key=lambda phrase: phrase.start)
        samples = (Sample("" if options.redact else _opening(p.text), p.start, p.end) for p in chosen)
        speakers.append(Speaker(name, _words(spoken), samples=tuple(samples)))
    return speakers


def _opening(text: str) -> str:
    return text if len(text) <= 200 else f"{text[:200]}…"


def unclear(message: str, speakers: Sequence[Speaker], option: str) -> UnclearSpeakers:
    return UnclearSpeakers(f"{message}\n{describe_samples(speakers)}", speakers, option)


def answerer(phrases: Sequence[Phrase]) -> str | None:
    """The speaker who answers, if all the others plainly ask."""
    heard = (phrase for phrase in phrases if phrase.speaker)
    runs = [(name, list(run)) for name, run in groupby(heard, lambda phrase: phrase.speaker)]
    turns = Counter(name for name, _ in runs)
    asked = Counter(name for name, run in runs[:-1] if any(map(_asks, run[-2:])))
    candidate = min(turns, key=asked.__getitem__)
    needed = max(FEWEST_QUESTIONS, QUESTIONS_RATIO * asked[candidate])
    others = turns.keys() - {candidate}
    is_plain = others and all(asked[name] >= max(needed, ASKING_SHARE * turns[name]) for name in others)
    return candidate if is_plain else None


def find_participant(phrases: Sequence[Phrase], options: ReadOptions, path: Path) -> set[str]:
    """The participant's names among a channel's speakers: those that the options or their names say, or who answers."""
    speakers, third = speakers_of(phrases, options), [phrase for phrase in phrases if not phrase.speaker]
    is_named = identity(speakers[0].name) in map(identity, options.participant_names)
    if len(speakers) == 1 and not (options.participant_only or is_named):
        raise unclear(
            f"{path} seems to hold one voice alone. If it is the participant's, pass --participant-only. "
            "If two people sound alike, pass --speakers 2.",
            speakers,
            "participant_only",
        )
    try:
        chosen = choose_participant(speakers, options, str(path))
        return {speaker.name for speaker in speakers if identity(speaker.name) in chosen}
    except UnclearSpeakers as error:
        if options.participant_names:
            raise unclear(str(error), speakers, "participant") from None
    is_third_passing = _words(third) <= PASSING_VOICE_SHARE * _words(phrases)
    is_named_otherwise = identity(name := answerer(phrases) or "") in map(identity, options.interviewer)
    if name and is_third_passing and not is_named_otherwise:
        return {name}
    choices = " or ".join(f'--participant "{speaker.name}"' for speaker in speakers)
    remedy = (
        f"Pass {choices}, or --participant-only if nobody else speaks."
        if is_third_passing
        else f"A third voice is heard at {listed_times([phrase.start for phrase in third])}. If three people speak, "
        f"pass --speakers 3. Otherwise pass --speakers 2, or {choices}."
    )
    message = f"{path}: it is not clear who the participant is. The speakers are {listed(speakers)}. {remedy}"
    raise unclear(message, speakers, "participant")


def after_swapping(phrases: Sequence[Phrase], participant: set[str], options: ReadOptions) -> set[str]:
    """A reviewer's swap makes a participant of the other speaker who says most."""
    others = [speaker for speaker in speakers_of(phrases, options) if speaker.name not in participant]
    if not (options.speakers_swapped and others):
        return participant
    return {max(others, key=lambda speaker: speaker.words).name}


def _sides(phrases: Sequence[Phrase], participant: set[str]) -> list[_Side]:
    """The voice decides, and the order of question and answer settles or raises a doubt."""
    leanings = [_Side.PARTICIPANT if phrase.speaker in participant else _Side.OTHER for phrase in phrases]
    needed = [LIKELY] * len(phrases)
    for index, (question, answer) in enumerate(pairwise(phrases)):
        if not _asks(question) or is_question(answer.text) or leanings[index] is not _Side.OTHER:
            continue
        if leanings[index + 1] is _Side.PARTICIPANT:
            needed[index] = needed[index + 1] = ANY_LEAD
        else:
            # An interviewer who seems to answer their question may be the participant, who said "yes".
            needed[index + 1] = CERTAIN if word_count(answer.text) <= SHORT_ANSWER_WORDS else SURE
    sides = [
        leaning if phrase.speaker and phrase.certainty >= least else _Side.IN_DOUBT
        for phrase, leaning, least in zip(phrases, leanings, needed, strict=True)
    ]
    for index, (question, answer) in enumerate(pairwise(phrases)):
        # It would otherwise be read as the answer to the question before.
        if sides[index] is _Side.IN_DOUBT and _asks(question) and word_count(answer.text) <= SHORT_ANSWER_WORDS:
            sides[index + 1] = _Side.IN_DOUBT
    return sides


def _as_reassigned(phrase: Phrase, side: _Side, options: ReadOptions) -> _Side:
    for start, end, to_participant in reversed(options.reassigned):
        if start <= (phrase.start + phrase.end) / 2 <= end:
            return _Side.PARTICIPANT if to_participant else _Side.OTHER
    return side


def _as_turns(run: Sequence[Phrase], question: str, is_monologue: bool) -> list[Turn]:
    """With nobody else to end a turn, a pause does."""
    parts = [[run[0]]]
    for last, phrase in pairwise(run):
        if is_monologue and phrase.start - last.end >= PAUSE_BETWEEN_TURNS:
            parts.append([])
        parts[-1].append(phrase)
    return [Turn(join_texts(phrase.text for phrase in part), question, part[0].start, part[-1].end) for part in parts]


def _perhaps_misheard(run: Sequence[Phrase]) -> Iterator[Aside]:
    """A voice can be sure and wrong, so what the interviewer seems to state is checked for self-harm too."""
    for is_checked, alike in groupby(run, lambda phrase: phrase.certainty < CERTAIN and not is_question(phrase.text)):
        stated = list(alike)
        if is_checked and _words(stated) >= SHORTEST_STATEMENT_WORDS:
            text, start = join_texts(phrase.text for phrase in stated), stated[0].start
            yield Aside(text, "interviewer", clock_time(start), start=start, end=stated[-1].end)


def to_interview(phrases: Sequence[Phrase], participant: set[str], options: ReadOptions, path: Path) -> Interview:
    sides = _sides(phrases, participant)
    sides = [_as_reassigned(phrase, side, options) for phrase, side in zip(phrases, sides, strict=True)]
    turns: list[Turn] = []
    asides: list[Aside] = []
    # What the other speaker said last, and the question that doubtful words may answer, which may itself be in doubt.
    question = open_question = ""
    for side, pairs in groupby(zip(phrases, sides, strict=True), lambda pair: pair[1]):
        run = [phrase for phrase, _ in pairs]
        if side is _Side.OTHER:
            question = open_question = join_texts(phrase.text for phrase in run)
            asides += _perhaps_misheard(run)
        elif side is _Side.PARTICIPANT:
            turns += _as_turns(run, question, is_monologue=_Side.OTHER not in sides)
            question = open_question = ""
        else:
            for phrase in run:
                where = clock_time(phrase.start)
                asides.append(Aside(phrase.text, "speaker", where, open_question, phrase.start, phrase.end))
                if _asks(phrase):
                    question, open_question = "", phrase.text
    speakers = [replace(one, is_participant=one.name in participant) for one in speakers_of(phrases, options)]
    in_doubt = sum(word_count(aside.text) for aside in asides if aside.reason == "speaker")
    return Interview(
        checked_turns(turns, str(path)),
        repairs=_notes(phrases, in_doubt, options),
        set_aside=asides,
        attribution=Attribution(tuple(speakers), {"speaker in doubt": in_doubt} if in_doubt else {}),
    )


def _notes(phrases: Sequence[Phrase], in_doubt: int, options: ReadOptions) -> list[str]:
    third = [phrase.start for phrase in phrases if not phrase.speaker]
    notes = {
        f"a third voice seems to speak at {listed_times(third)}; if so, pass --speakers 3": third,
        f"{in_doubt:,} word(s) whose speaker is in doubt are not scored, but are checked for self-harm": in_doubt,
        "a reviewer corrected who spoke": options.speakers_swapped or options.reassigned,
    }
    return [note for note, applies in notes.items() if applies]
