"""Decides whose words are the participant's, or asks."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise

from ..attribution import MOST_SPEAKERS_LISTED, Attribution, Speaker, UnclearSpeakers, listed
from ..options import ReadOptions
from .cells import key
from .cues import Cue, Transcript, ends_sentence, is_question, word_count
from .roles import Role, identity, role_of
from .vocabulary import has_word, keys, words_of

# Zoom leaves the name off a stray "okay".
LONGEST_FRAGMENT = 3
_CHANGE_OF_SPEAKER = re.compile(r"\[SPEAKER_TURN\]|^>> ?\w|^- ?[^\n]{1,200}[.?!] - ?\w", re.MULTILINE)


def speakers_of(cues: Sequence[Cue]) -> list[Speaker]:
    """In the order in which they first speak."""
    spellings: dict[str, str] = {}
    words = Counter[str]()
    for cue in cues:
        words[spellings.setdefault(key(cue.speaker) or cue.speaker, cue.speaker)] += word_count(cue.text)
    return [Speaker(name, count) for name, count in words.items()]


def _is_interviewer(name: str, options: ReadOptions) -> bool:
    return any(key(name) == key(own) or identity(name) == (key(own) or own) for own in options.interviewer)


def choose_participant(
    speakers: Sequence[Speaker], options: ReadOptions, place: str, questions: Mapping[str, int] | None = None
) -> set[str]:
    """The participant's identities. `questions` counts, by identity, the questions that each speaker asks."""
    names = {identity(speaker.name): speaker.name for speaker in speakers if speaker.name}
    if options.participant_names:
        if not (chosen := names.keys() & map(identity, options.participant_names)):
            wanted = " or ".join(map(repr, options.participant_names))
            raise UnclearSpeakers(
                f"{place} has no speaker {wanted}, only {listed(speakers)}. Check --participant.", speakers
            )
        return chosen
    roles = {own: Role.INTERVIEWER if _is_interviewer(name, options) else role_of(name) for own, name in names.items()}
    known: dict[str, Role | None] = {own: role for own, role in roles.items() if role is not Role.UNKNOWN}
    # An unknown speaker's words are asked about later, unless they could be all that the participant says.
    roles = known if options.unnamed or len(known) > 1 or Role.PARTICIPANT in known.values() else roles
    others = [own for own, role in roles.items() if role not in (Role.INTERVIEWER, Role.INTERVIEWER_INITIALS)]
    if not others and options.unnamed == "participant":
        return set()
    if not others:
        raise UnclearSpeakers(
            f"{place} holds none of the participant's words: its speakers, {listed(speakers)}, are all interviewers. "
            "If one is the participant, pass --participant NAME.",
            speakers,
        )
    if all(re.fullmatch(r"[qa]\d+", own) for own in roles) and len(others) < len(roles):
        return set(others)
    if len(roles) == 2:
        stated = [own for own in others if roles[own] is Role.PARTICIPANT]
        others = (
            stated or [own for own in others if roles[own] is Role.PARTICIPANT_INITIALS and own[0] == "p"] or others
        )
    if len(others) == 1 and _is_borne_out(others[0], roles, questions or {}, options):
        return set(others)
    raise UnclearSpeakers(
        f"{place}: it is not clear who the participant is. The speakers are {listed(speakers)}. "
        "Pass --participant NAME, or name all the others with --interviewer NAME...",
        speakers,
    )


def _is_borne_out(
    candidate: str, roles: Mapping[str, Role | None], questions: Mapping[str, int], options: ReadOptions
) -> bool:
    own, others = roles[candidate], {role for who, role in roles.items() if who != candidate}
    if own is Role.PARTICIPANT:
        return True
    if not others:
        # A lone name may be one account that recorded everybody in the room.
        return options.participant_only
    if own is Role.UNKNOWN:
        return False
    # P may be a psychologist, and I an Ian. Whoever asks the questions is not the participant.
    lead = sum(questions.values()) - 2 * questions.get(candidate, 0)
    return Role.INTERVIEWER in others or (lead >= 0 if Role.INTERVIEWER_INITIALS in others else lead > 0)


def _resemble(first: str, second: str) -> bool:
    """As "Teo Marsh" does "Teo's iPhone" and "Teo Mrash". "Speaker 1" and "Speaker 2" differ on purpose."""
    if role_of(first) and role_of(second):
        return False
    words = [
        {word.removesuffix("'s") for word in words_of(re.sub(r"\(\w+/[\w/]+\)", "", name))} for name in (first, second)
    ]
    shared = {word for word in words[0] & words[1] if len(word) > 1} - keys("device", "someone", "interviewer")
    shorter, longer = sorted(map(key, (first, second)), key=len)
    if shorter != longer and re.sub(r"\d+", "0", shorter) == re.sub(r"\d+", "0", longer):
        return False
    is_part = len(shorter) > (2 if shorter.isascii() else 1) and longer.startswith(shorter)
    return bool(shared) or is_part or (len(shorter) > 5 and SequenceMatcher(None, shorter, longer).ratio() > 0.85)


def _check_others(transcript: Transcript, cues: Sequence[Cue], participant: set[str], options: ReadOptions) -> None:
    """Another label's words may be the participant's after all: under a second name, or in a sentence with a colon."""
    order = [identity(cue.speaker) for cue in cues]
    own = [index for index, who in enumerate(order) if who in participant]
    names = {cues[index].speaker for index in own}
    firsts = {who: index for index, who in reversed(list(enumerate(order)))}
    independent = {who for before, who in pairwise(["", *order]) if before != who and before not in participant}
    # Two who take turns are two people, however alike their names.
    is_dialogue = len(firsts) == 2 and sum(before != who for before, who in pairwise(order)) > 1
    for who, first in firsts.items():
        name, role = cues[first].speaker, role_of(cues[first].speaker)
        if not own or not name or who in participant or _is_interviewer(name, options) or role is Role.INTERVIEWER:
            continue
        place, remedy = f"{transcript.name}, {cues[first].place}".rstrip(", "), f"pass --interviewer {name!r}"
        may_ask = len(firsts) == 2 and is_question(cues[first].text)
        is_alike = any(_resemble(name, one) for one in names) or (first > own[-1] and _answers(cues, first))
        if who in transcript.doubtful and who not in independent and not may_ask:
            message = (
                f"{place}: {name!r} may be a speaker, or the start of a sentence of the participant's. If the "
                f"words are the participant's, put their label before them. If not, {remedy}."
            )
        elif is_alike and not is_dialogue:
            both = " ".join(f"--participant {own_name!r}" for own_name in (*sorted(names), name))
            message = (
                f"{place}: {name!r} may be the participant under another name. If so, pass {both}. If not, {remedy}."
            )
        else:
            continue
        raise UnclearSpeakers(message, speakers_of(cues), "interviewer", name)


def _answers(cues: Sequence[Cue], index: int) -> bool:
    """Whether a newcomer takes the participant's place, and answers the interviewer."""
    if key(cues[index].speaker) in keys("someone") or not is_question(cues[index - 1].text):
        return False
    return len({identity(cue.speaker) for cue in cues[:index]}) == 2


def _name_the_unnamed(
    transcript: Transcript, cues: Sequence[Cue], participant: set[str], options: ReadOptions
) -> list[Cue]:
    """Subtitles may name a speaker only at a change. Where a file names every cue, a missing name is unknown."""
    named = [identity(cue.speaker) for cue in cues if cue.speaker]
    names_every_cue = transcript.names_every_cue or any(first == second for first, second in pairwise(named))
    is_punctuated = sum(ends_sentence(cue.text) for cue in cues) > len(cues) / 2
    last_named = max(index for index, cue in enumerate(cues) if cue.speaker)
    kept: list[Cue] = []
    for index, cue in enumerate(cues):
        before = kept[-1] if kept else Cue("")
        is_unknown = role_of(cue.speaker) is Role.UNKNOWN and identity(cue.speaker) not in participant
        if cue.speaker and (not is_unknown or _is_interviewer(cue.speaker, options)):
            kept.append(cue)
            continue
        follows_participant = identity(before.speaker) in participant
        seems_to_change = is_question(cue.text) if follows_participant else index > last_named
        runs_on = is_punctuated and not ends_sentence(before.text) and cue.text[0].islower()
        continues = bool(before.speaker) and not is_unknown and (runs_on or not (names_every_cue or seems_to_change))
        if options.unnamed in ("participant", "other"):
            kept.append(replace(cue, speaker=""))
        elif options.unnamed or continues:
            kept.append(replace(cue, speaker=before.speaker))
        elif _is_fragment(cue.text) and (follows_participant or not is_question(before.text)):
            transcript.put_aside("fragments under no name", cue.text)
        else:
            raise UnclearSpeakers(
                f"{transcript.name}, {cue.place}: these words have no speaker, though others in the file do. Add the "
                "speaker, or say whose such words are with --unnamed previous, participant or other.",
                speakers_of(cues),
                "unnamed",
            )
    return kept


def _is_fragment(text: str) -> bool:
    """A few words such as "and that" or "okay", which say nothing."""
    words = words_of(text)
    return (
        word_count(text) <= LONGEST_FRAGMENT
        and all(has_word(word, "speech", "sounds") for word in words)
        and text.isascii()
    )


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
    return cues, participant | ({""} if options.unnamed == "participant" else set())


def _check_participant_only(transcript: Transcript, options: ReadOptions) -> None:
    if any(_CHANGE_OF_SPEAKER.search(cue.text) for cue in transcript.cues):
        raise UnclearSpeakers(
            f"{transcript.name} marks changes of speaker, but does not say who speaks. Put a name and a colon before "
            "each turn, or transcribe it with speaker labels.",
            option="",
        )
    if not options.participant_only:
        raise UnclearSpeakers(
            f"{transcript.name} names no speakers, so the interviewer's words could be scored as the participant's. "
            "Add the speakers, or pass --participant-only if all the words are the participant's.",
            option="participant_only",
        )


def describe_attributions(attributions: Mapping[str, Attribution]) -> str:
    """A line for each interview, except that those whose labels are all roles are summed up in one."""
    lines, speakers, set_aside, count = [], Counter[tuple[str, bool]](), Counter[str](), 0
    for name, own in attributions.items():
        is_plain = all(
            role_of(one.name) is (Role.PARTICIPANT if one.is_participant else Role.INTERVIEWER) or not one.name
            for one in own.speakers
        )
        if not is_plain or len(attributions) <= MOST_SPEAKERS_LISTED:
            lines.append(f"  {name}: {own}")
            continue
        speakers.update({(one.name, one.is_participant): one.words for one in own.speakers})
        set_aside.update(own.set_aside)
        count += 1
    if count:
        summed = tuple(Speaker(name, words, is_participant) for (name, is_participant), words in speakers.items())
        lines.append(f"  {count} interviews in all: {Attribution(summed, set_aside)}")
    return "\n".join(["Speakers:", *lines]) if lines else ""
