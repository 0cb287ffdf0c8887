"""The requests that one interview needs. One longer than the model's context is read in parts and merged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from modeling_dsg.configuration_dsg import SUMMARY_COLUMNS
from modeling_dsg.errors import DsgError

from ..languages.sentences import sentences
from ..llm import Backend, Conversation, Reply, Request
from . import ratings
from .prompts import Passage, Prompter

MIN_PASSAGE_TOKENS = 128


@dataclass(frozen=True)
class Reading:
    """What the LLM made of an interview. Whatever it failed to give is None."""

    summaries: dict[str, str | None]
    ratings: ratings.Ratings | None
    parts: int


def read_interview(
    turns: Sequence[str], questions: Sequence[str], prompter: Prompter, llm: Backend
) -> Conversation[Reading]:
    """Yield each round of requests and receive its replies. An interview that fits the context has one round."""

    def rating_requests(passage: Passage) -> list[Request]:
        if llm.reads_probabilities:
            return prompter.item_questions(passage) + prompter.overall_questions(passage)
        return [prompter.all_ratings(passage)]

    def requests_for(passage: Passage) -> list[Request]:
        return [prompter.summary(column, passage.text) for column in SUMMARY_COLUMNS] + rating_requests(passage)

    longest_task = max((request.prompt for request in requests_for(Passage("", ()))), key=len)
    room = llm.prompt_limit - llm.count_tokens(longest_task)
    if room < MIN_PASSAGE_TOKENS:
        raise DsgError("The context leaves no room for a transcript. Raise --context or lower --max-tokens.")

    passages = _passages(turns, questions, prompter, llm.count_tokens, room)
    replies = yield [request for passage in passages for request in requests_for(passage)]
    each = len(replies) // len(passages)
    by_passage = [replies[start : start + each] for start in range(0, len(replies), each)]

    rated = [answers[len(SUMMARY_COLUMNS) :] for answers in by_passage]
    merged_ratings = None
    if not any(None in answers for answers in rated):
        merged_ratings = ratings.merged([_ratings(answers, prompter, llm) for answers in rated])

    drafts = {column: [answers[index] for answers in by_passage] for index, column in enumerate(SUMMARY_COLUMNS)}
    while merges := {
        column: _merge_requests(column, notes, prompter, llm.count_tokens, room)
        for column, notes in drafts.items()
        if len(notes) > 1 and None not in notes
    }:
        merged = iter((yield [request for requests in merges.values() for request in requests]))
        drafts |= {column: [next(merged) for _ in requests] for column, requests in merges.items()}
    summaries = {column: None if None in notes else notes[0] for column, notes in drafts.items()}
    return Reading(summaries, merged_ratings, len(passages))


def _ratings(answers: list[Reply], prompter: Prompter, llm: Backend) -> ratings.Ratings:
    if llm.reads_probabilities:
        choices = 2 * len(prompter.scale.items)
        return ratings.from_choices(answers[:choices], answers[choices:])
    return ratings.from_json(answers[0], prompter.scale.items)


def _passages(
    turns: Sequence[str], questions: Sequence[str], prompter: Prompter, count: Callable[[str], int], room: int
) -> list[Passage]:
    def exchange(turn: int, question: str, answer: str) -> str:
        spoken = [(question, True), (answer, False)]
        return "\n".join(prompter.line(turn, text, from_interviewer) for text, from_interviewer in spoken if text)

    def pieces(turn: int, question: str, answer: str) -> Iterator[str]:
        whole = exchange(turn, question, answer)
        if count(whole) < room:
            yield whole
        elif question and answer:
            yield from pieces(turn, question, "")
            yield from pieces(turn, "", answer)
        else:
            for half in _halves(question or answer):
                yield from pieces(turn, *((half, "") if question else ("", half)))

    numbered = list(zip(range(1, len(turns) + 1), questions, turns, strict=True))
    whole = prompter.transcript([exchange(*turn) for turn in numbered])
    if count(whole) <= room:
        return [Passage(whole, tuple(range(1, len(turns) + 1)))]
    room -= count(prompter.transcript([]))
    numbers, lines = zip(*[(turn[0], piece) for turn in numbered for piece in pieces(*turn)], strict=True)
    runs = _runs([count(line) + 1 for line in lines], room)
    return [Passage(prompter.transcript(lines[run]), tuple(sorted(set(numbers[run])))) for run in runs]


def _halves(text: str) -> tuple[str, str]:
    """Split between sentences if there are several, else between words, else between characters."""
    text = text.strip()
    for units, joint in ((sentences(text), ""), (text.split(), " "), (list(text), "")):
        if len(units) > 1:
            return joint.join(units[: len(units) // 2]), joint.join(units[len(units) // 2 :])
    raise DsgError("The prompts file's speaker labels leave no room for a transcript. Shorten them.")


def _runs(sizes: Sequence[int], room: int) -> list[slice]:
    """Group consecutive sizes into runs that each fit the room."""
    starts, used = [0], 0
    for index, size in enumerate(sizes):
        if used and used + size > room:
            starts.append(index)
            used = 0
        used += size
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(sizes)], strict=True)]


def _merge_requests(
    column: str, notes: list[Reply], prompter: Prompter, count: Callable[[str], int], room: int
) -> list[Request]:
    sizes = [count(note) + 2 for note in notes]
    room -= count(prompter.notes([]))
    runs = _runs(sizes, room)
    if len(runs) == len(notes) or max(sizes) > room:
        raise DsgError("The context is too small to merge a long interview. Raise --context or lower --max-tokens.")
    return [prompter.summary(column, prompter.notes(notes[run])) for run in runs]
