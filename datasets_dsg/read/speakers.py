"""Decides whose words are the participant's, or asks."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from ..attribution import MOST_SPEAKERS_LISTED, Attribution, Speaker, UnclearSpeakers, describe_samples, listed
from ..options import ReadOptions
from ..record import Aside
from .cells import key
from .cues import Cue, Transcript, ends_sentence, is_question, word_count
from .roles import ASKING, Role, identity, is_among, role_of
from .vocabulary import has_word, is_first_person, keys, pattern, words_of

# Words under no name are set aside if they are at most this share of the participant's. More are asked about.
MOST_UNNAMED = 0.2
SHOWN_OF_A_LINE = 60
_CHANGE_OF_SPEAKER = re.compile(r"\[SPEAKER_TURN\]|^>> ?\w|^- ?[^\n]{1,200}[.?!] - ?\w", re.MULTILINE)
_FIRST_QUESTION = re.compile(r"[^.!。！?？]*[?？]")


def speakers_of(cues: Sequence[Cue]) -> list[Speaker]:
    """In the order in which they first speak."""
    spellings: dict[str, str] = {}
    words = Counter[str]()
    for cue in cues:
        words[spellings.setdefault(key(cue.speaker) or cue.speaker, cue.speaker)] += word_count(cue.text)
    return [Speaker(name, count) for name, count in words.items()]


def choose_participant(
    speakers: Sequence[Speaker], options: ReadOptions, place: str, questions: Mapping[str, int] | None = None
) -> set[str]:
    """The participant's identities. `questions` counts, by identity, the questions that each speaker asks."""
    names = {identity(speaker.name): speaker.name for speaker in speakers if speaker.name}
    if options.participant_names:
        return _named_participant(speakers, options.participant_names, place)
    roles = {who: role_of(name) for who, name in names.items()}
    roles |= {who: Role.INTERVIEWER for who, name in names.items() if is_among(name, options.interviewer)}
    known: dict[str, Role | None] = {who: role for who, role in roles.items() if role is not Role.UNKNOWN}
    # An unknown speaker's words are dealt with later, unless they could be all that the participant says.
    roles = known if options.unnamed or len(known) > 1 or Role.PARTICIPANT in known.values() else roles
    others = [who for who, role in roles.items() if role not in ASKING]
    if not others and options.unnamed == "participant":
        return set()
    if not others:
        raise UnclearSpeakers(
            f"{place} holds none of the participant's words: its speakers, {listed(speakers)}, are all interviewers. "
            "If one is the participant, pass --participant NAME.",
            speakers,
        )
    if all(re.fullmatch(r"[qa]\d+", who) for who in roles) and len(others) < len(roles):
        return set(others)
    stated = [who for who in others if roles[who] is Role.PARTICIPANT]
    if len(roles) == 2:
        initial = [who for who in others if roles[who] is Role.PARTICIPANT_INITIALS and who[0] == "p"]
        others = stated or initial or others
    if len(others) == 1 and _is_borne_out(others[0], roles, questions or {}, options):
        return set(others)
    raise UnclearSpeakers(
        f"{place}: it is not clear who the participant is. The speakers are {listed(speakers)}. "
        "Pass --participant NAME, or name all the others with --interviewer NAME...",
        speakers,
    )


def _named_participant(speakers: Sequence[Speaker], names: Sequence[str], place: str) -> set[str]:
    if chosen := {identity(speaker.name) for speaker in speakers if speaker.name and is_among(speaker.name, names)}:
        return chosen
    wanted = " or ".join("that this run remembers" if name.startswith("#") else repr(name) for name in names)
    raise UnclearSpeakers(f"{place} has no speaker {wanted}, only {listed(speakers)}. Check --participant.", speakers)


def _is_borne_out(
    candidate: str, roles: Mapping[str, Role | None], questions: Mapping[str, int], options: ReadOptions
) -> bool:
    others = {role for who, role in roles.items() if who != candidate}
    if roles[candidate] is Role.PARTICIPANT:
        return True
    if not others:
        # A lone name may be one account that recorded everybody in the room.
        return options.participant_only
    if roles[candidate] is Role.UNKNOWN:
        return False
    # P may be a psychologist, and I an Ian. Whoever asks the questions is not the participant.
    lead = sum(questions.values()) - 2 * questions.get(candidate, 0)
    return Role.INTERVIEWER in others or (lead >= 0 if Role.INTERVIEWER_INITIALS in others else lead > 0)


def _check_others(transcript: Transcript, cues: Sequence[Cue], participant: set[str], options: ReadOptions) -> None:
    """Another label's words may be the participant's after all: under a second name, or in a sentence with a colon."""
    order = [identity(cue.speaker) for cue in cues]
    names = {cue.speaker for cue in cues if identity(cue.speaker) in participant}
    firsts = {who: index for index, who in reversed(list(enumerate(order)))}
    independent = {who for before, who in pairwise(["", *order]) if before != who and before not in participant}
    for who, first in firsts.items():
        name = cues[first].speaker
        is_settled = who in participant or role_of(name) is Role.INTERVIEWER or is_among(name, options.interviewer)
        if is_settled or not names or not name:
            continue
        place, remedy = f"{transcript.name}, {cues[first].place}".rstrip(", "), f"pass --interviewer {name!r}"
        may_ask = len(firsts) == 2 and is_question(cues[first].text)
        if who in transcript.doubtful and who not in independent and not may_ask:
            message = (
                f"{place}: {name!r} may be a speaker, or the start of a sentence of the participant's. If the "
                f"words are the participant's, put their label before them. If not, {remedy}."
            )
        elif _stands_in(cues, order, first, participant) or (len(firsts) > 2 and _resembles(name, names)):
            both = " ".join(f"--participant {other!r}" for other in (*sorted(names), name))
            message = (
                f"{place}: {name!r} may be the participant under another name. If so, pass {both}. If not, {remedy}."
            )
        else:
            continue
        raise UnclearSpeakers(message, speakers_of(cues), "interviewer", name)


def _resembles(name: str, names: set[str]) -> bool:
    """As "Teo's iPhone" does "Teo Marsh". Any telephone may be theirs."""
    words = {word.removesuffix("'s") for word in words_of(name.partition("(")[0]) if len(word) > 1}
    is_telephone = bool(re.fullmatch(r"\+?[\d *()-]{7,}", name)) or bool(
        words and words <= keys("device") - keys("someone")
    )
    return is_telephone or (not role_of(name) and any(not words.isdisjoint(words_of(other)) for other in names))


def _stands_in(cues: Sequence[Cue], order: Sequence[str], first: int, participant: set[str]) -> bool:
    """Whether a newcomer answers the interviewer, while the participant is silent."""
    name, last = cues[first].speaker, len(order) - order[::-1].index(order[first])
    is_company = role_of(name) is Role.SOMEONE and not name[-1].isdigit()
    answers = first > 0 and is_question(cues[first - 1].text) and not is_question(cues[first].text)
    is_alone = len({*order[:first]} - participant) == 1 and participant.isdisjoint(order[first - 1 : last])
    return answers and is_alone and not is_company and not cues[first].in_doubt


def _name_the_unnamed(
    transcript: Transcript, cues: Sequence[Cue], participant: set[str], options: ReadOptions
) -> list[Cue]:
    """Subtitles may name a speaker only at a change. Where a file names every cue, a missing name is unknown."""
    named = [identity(cue.speaker) for cue in cues if cue.speaker]
    names_every_cue = transcript.names_every_cue or any(first == second for first, second in pairwise(named))
    is_punctuated = sum(ends_sentence(cue.text) for cue in cues) > len(cues) / 2
    last_named = max(index for index, cue in enumerate(cues) if cue.speaker)
    kept: list[Cue] = []
    unknown: list[Cue] = []
    for index, cue in enumerate(cues):
        before = kept[-1] if kept else Cue("")
        is_unknown = role_of(cue.speaker) is Role.UNKNOWN and identity(cue.speaker) not in participant
        if cue.speaker and (not is_unknown or is_among(cue.speaker, options.interviewer)):
            kept.append(cue)
            continue
        follows_participant = identity(before.speaker) in participant
        seems_to_change = is_question(cue.text) if follows_participant else index > last_named
        runs_on = is_punctuated and not ends_sentence(before.text) and cue.text[0].islower()
        continues = bool(before.speaker) and not is_unknown and (runs_on or not (names_every_cue or seems_to_change))
        if options.unnamed in ("participant", "other"):
            kept.append(replace(cue, speaker="", in_doubt=True))
        elif options.unnamed or continues:
            kept.append(replace(cue, speaker=before.speaker, in_doubt=True))
        else:
            unknown.append(cue)
            question = "" if follows_participant else before.text
            transcript.put_aside("words under no name", cue.text, cue.place, question, "speaker")
    spoken = sum(word_count(cue.text) for cue in kept if identity(cue.speaker) in participant)
    if sum(word_count(cue.text) for cue in unknown) > MOST_UNNAMED * spoken:
        raise UnclearSpeakers(
            f"{transcript.name}, {unknown[0].place}: these words have no speaker"
            f"{f' but {unknown[0].speaker!r}' if unknown[0].speaker else ''}, though others in the file do. Add the "
            "speaker, or say whose such words are with --unnamed previous, participant or other.",
            speakers_of(cues),
            "unnamed",
        )
    return kept


def _copy_doubtful_words(
    transcript: Transcript, cues: Sequence[Cue], participant: set[str], options: ReadOptions
) -> None:
    """Words that only may be somebody else's stay as a question, and are also set aside to be checked."""
    others = {identity(cue.speaker): cue.speaker for cue in cues if identity(cue.speaker) not in participant}
    questions = Counter(identity(cue.speaker) for cue in cues if is_question(cue.text))
    # A role that asks nothing may be the participant saying "Doctor: ..." to the doctor.
    asking = {who for who, name in others.items() if role_of(name) in ASKING and (questions[who] or who[-1].isdigit())}
    trusted = asking | {who for who, name in others.items() if is_among(name, options.interviewer)}
    trusted = trusted or set(sorted(others, key=lambda who: -questions[who])[:1])
    for before, cue in pairwise([Cue(""), *cues]):
        who, text, question = identity(cue.speaker), cue.text, before.text if is_question(before.text) else ""
        if who in participant or (who in trusted and not cue.in_doubt):
            continue
        if (asked := _FIRST_QUESTION.match(text)) and _asks_somebody(asked[0]):
            question, text = asked[0], text[asked.end() :].strip()
        if text:
            said = f"{cue.speaker}: {text}" if who in transcript.doubtful else text
            transcript.set_aside.append(Aside(said, "speaker", cue.place, question))


def _asks_somebody(question: str) -> bool:
    return has_word(pattern("tags").sub("", question), "second_person") and not is_first_person(question)


def assign_roles(transcript: Transcript, options: ReadOptions) -> tuple[list[Cue], set[str]]:
    """The cues that hold words, and the participant's identities. An empty one stands for words under no name."""
    cues = [cue for cue in transcript.cues if cue.text]
    names = {cue.speaker for cue in cues} - {""}
    if all(role_of(name) is Role.UNKNOWN for name in names) and not (names and options.participant_names):
        _check_participant_only(transcript, options)
        return [replace(cue, speaker="") for cue in cues], {""}
    questions = Counter(identity(cue.speaker) for cue in cues if is_question(cue.text))
    participant = choose_participant(speakers_of(cues), options, transcript.name, questions)
    cues = _name_the_unnamed(transcript, cues, participant, options)
    _check_others(transcript, cues, participant, options)
    participant |= {""} if options.unnamed == "participant" else set()
    _copy_doubtful_words(transcript, cues, participant, options)
    return cues, participant


def _check_participant_only(transcript: Transcript, options: ReadOptions) -> None:
    marks_changes = any(_CHANGE_OF_SPEAKER.search(cue.text) for cue in transcript.cues)
    if options.participant_only and not marks_changes:
        return
    cause = "names no speakers, so an interviewer's words could be scored as the participant's"
    remedy, option = "pass --participant-only if all the words are the participant's", "participant_only"
    if marks_changes:
        cause, remedy, option = "marks changes of speaker, but does not say who speaks", "transcribe it with names", ""
    elif _seems_a_dialogue(transcript.cues):
        cause, option = "seems to be a dialogue, but names no speakers in a way that DSG knows", ""
        remedy = "describe how it marks them with --layout FILE, as docs/layouts.md shows"
    message = f"{transcript.name} {cause}. Who says what? Put a name and a colon before each turn, or {remedy}."
    shown = [f"  {line[:SHOWN_OF_A_LINE]}" for line in transcript.beginning]
    raise UnclearSpeakers("\n".join([message, *(["It begins:", *shown] if shown else [])]), option=option)


def _seems_a_dialogue(cues: Sequence[Cue]) -> bool:
    """Somebody is asked about themselves, or the same two words begin line after line."""
    lines = [cue.text for cue in cues if cue.text]
    asked = sum(_asks_somebody(part) for line in lines for part in _FIRST_QUESTION.findall(line[:500]))
    starts = Counter(
        word for line in lines for word in re.findall(r"\w+", line)[:1] if not has_word(word, "speech", "first_person")
    )
    two = [count for _, count in starts.most_common(2) if count > 1]
    return asked >= max(1, len(lines) / 20) or (len(two) == 2 and sum(two) >= len(lines) / 3)


def describe_attributions(attributions: Mapping[str, Attribution]) -> str:
    """A line for each interview, except that those whose labels are all roles are summed up in one."""
    lines, speakers, set_aside, count = list[str](), Counter[tuple[str, bool]](), Counter[str](), 0
    for name, attribution in attributions.items():
        is_plain = all(
            role_of(one.name) is (Role.PARTICIPANT if one.is_participant else Role.INTERVIEWER) or not one.name
            for one in attribution.speakers
        )
        if not is_plain or len(attributions) <= MOST_SPEAKERS_LISTED:
            lines += filter(None, [f"  {name}: {attribution}", describe_samples(attribution.speakers)])
            continue
        speakers.update({(one.name, one.is_participant): one.words for one in attribution.speakers})
        set_aside.update(attribution.set_aside)
        count += 1
    if count:
        summed = tuple(Speaker(name, words, is_participant) for (name, is_participant), words in speakers.items())
        lines.append(f"  {count} interviews in all: {Attribution(summed, set_aside)}")
    return "\n".join(["Speakers:", *lines]) if lines else ""
