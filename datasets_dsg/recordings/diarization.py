"""Gives each word of one channel to a speaker, by the sound of the voices or by an RTTM file.

Either yields evidence, (words, speakers), in units of its usual error. Sentences then follow the evidence, and change
speaker in the middle only where it is strong.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist

from ..read.cues import Cue, ends_sentence, is_question, word_count
from .sound import RATE, Samples
from .speaker_encoder import embed_voices
from .transcription import Word

Floats = NDArray[np.floating]
Labels = NDArray[np.integer]

# A pause that ends a piece of a sentence, and one that ends the sentence, in seconds.
SHORT_PAUSE, LONG_PAUSE = 0.25, 1.0
WINDOW_SECONDS, HOP_SECONDS = 1.2, 0.4
# A word's sound starts a little before its time, and dies away after it.
LEAD_SECONDS, TAIL_SECONDS = 0.03, 0.1
# Short pieces sound like each other, whoever says them, and long ones are no surer for being longer still.
SHORTEST_TYPICAL_SECONDS, LONGEST_WEIGHT_SECONDS = 0.7, 3.0
RANDOM_STARTS, ROUNDS = 30, 10
# By how much the cosine between two voices falls short when each is known from one second of speech.
SAMPLING_ERROR = 0.15
# Cosines between two groups of pieces. They are one voice above the first, or above the second if each has a fair
# share of the speech: only a few odd pieces of one voice lie far from the rest.
SAME_VOICE, SAME_VOICE_IN_FAIR_SHARES, FAIR_SHARE = 0.9, 0.93, 0.25
# Below these they are surely two voices, if they take turns and even if they do not.
TWO_VOICES, FAR_VOICES = 0.89, 0.8
LEAST_VOICE_SECONDS = 3.0
# Voices are two, however alike, if one answers this many of the other's questions, and this share of them.
FEWEST_ANSWERS, ANSWERED_SHARE = 3, 0.75
# How far one second's vector strays along the line between two voices.
USUAL_ERROR = 0.07
RTTM_EVIDENCE = 10.0
# The evidence times seconds that a change of speaker needs inside a sentence: after a pause, and without one.
CHANGE_AFTER_PAUSE, CHANGE_WITHOUT_PAUSE = 0.4, 1.5
# Certainties. Below `LIKELY`, a speaker is in doubt. Only one who has a microphone to themselves is `CERTAIN`.
ANY_LEAD, LIKELY, SURE, CERTAIN = 1e-6, 0.7, 2.0, math.inf
GREETING_WORDS = 2


@dataclass(frozen=True)
class Phrase:
    """A sentence, or as much of one as one speaker says. A voice beyond those expected has no name."""

    text: str
    speaker: str
    start: float
    end: float
    # By how many usual errors the speaker leads the next likeliest.
    certainty: float = CERTAIN


def _cuts(words: Sequence[Word], pause: float) -> list[bool]:
    """For each word, whether a sentence's end or such a pause stands before it."""
    return [True, *(ends_sentence(last.text) or word.start - last.end >= pause for last, word in pairwise(words))]


def _slices(cuts: Sequence[bool] | NDArray[np.bool_]) -> list[slice]:
    return [slice(*bounds) for bounds in pairwise([*np.flatnonzero(cuts).tolist(), len(cuts)])]


def _phrase(words: Sequence[Word], speaker: str, certainty: float = CERTAIN) -> Phrase:
    return Phrase("".join(word.text for word in words).strip(), speaker, words[0].start, words[-1].end, certainty)


def phrases_of_one(words: Sequence[Word], speaker: str) -> list[Phrase]:
    return [_phrase(words[part], speaker) for part in _slices(_cuts(words, LONG_PAUSE))] if words else []


def _likeliest_path(gains: Floats, costs: Floats) -> Labels:
    """Viterbi's: a speaker for each word, given what each gains by it and what a change before it costs."""
    totals, origins = gains[0], []
    for gain, cost in zip(gains[1:], costs[1:], strict=True):
        changed = totals.max() - cost
        origins.append(np.where(totals > changed, np.arange(len(totals)), totals.argmax()))
        totals = np.maximum(totals, changed) + gain
    path = [totals.argmax()]
    for origin in reversed(origins):
        path.append(origin[path[-1]])
    return np.array(path[::-1])


def _phrases(words: Sequence[Word], evidence: Floats, names: Sequence[str]) -> list[Phrase]:
    seconds = np.array([word.end - word.start for word in words]).clip(0.15, 1)
    new_sentence, new_piece = (np.array(_cuts(words, pause)) for pause in (LONG_PAUSE, SHORT_PAUSE))
    costs = np.select([new_sentence, new_piece], [0, CHANGE_AFTER_PAUSE], CHANGE_WITHOUT_PAUSE)
    path, phrases = _likeliest_path(evidence * seconds[:, None], costs), []
    for part in _slices(new_sentence | (np.diff(path, prepend=0) != 0)):
        speaker, means = path[part.start], np.average(evidence[part], 0, seconds[part])
        lead = means[speaker] - max(np.delete(means, speaker), default=0)
        certainty = lead * min(seconds[part].sum() + TAIL_SECONDS, 2) ** 0.5
        phrases.append(_phrase(words[part], names[speaker], float(certainty)))
    return phrases


def phrases_by_rttm(words: Sequence[Word], turns: Sequence[Cue]) -> list[Phrase]:
    """Words that fall where the file has two speakers, or none, follow their sentence or stay in doubt."""
    names = list(dict.fromkeys(turn.speaker for turn in turns))
    starts, ends = np.array([(word.start, word.end + TAIL_SECONDS) for word in words]).T
    shares = np.zeros((len(words), len(names)))
    for turn in turns:
        overlaps = np.minimum(ends, turn.end) - np.maximum(starts, turn.start)
        shares[:, names.index(turn.speaker)] += overlaps.clip(0) / (ends - starts)
    return _phrases(words, RTTM_EVIDENCE * shares.clip(0, 1), names)


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)
    return unit


@dataclass(frozen=True)
class _Grouping:
    centres: Floats
    # (voices, pieces): the seconds with which each piece counts towards each centre.
    members: Floats

    @property
    def seconds(self) -> Floats:
        seconds: Floats = self.members.sum(1)
        return seconds

    @property
    def likeness(self) -> float:
        """The cosine between the two nearest voices, as it would be with more speech of each."""
        errors = SAMPLING_ERROR / self.seconds
        cosines = self.centres @ self.centres.T + errors + errors[:, None]
        return float(cosines[np.triu_indices(len(errors), 1)].max(initial=0))

    @property
    def separation(self) -> float:
        """The distances are squared, so that a second voice that says little beats two moods of the first."""
        return float(self.seconds @ (1 - self.centres @ self.centres.T) ** 2 @ self.seconds)

    @property
    def is_one_voice(self) -> bool:
        is_shared_fairly = self.seconds.min() >= FAIR_SHARE * self.seconds.sum()
        return self.likeness > (SAME_VOICE_IN_FAIR_SHARES if is_shared_fairly else SAME_VOICE)

    def are_distinct(self, likeness: float) -> bool:
        return len(self.centres) > 1 and self.likeness < likeness and self.seconds.min() >= LEAST_VOICE_SECONDS


class Voices:
    """The voices in one channel. Sentences are cut into pieces at pauses, and each piece gets a vector."""

    def __init__(self, samples: Samples, words: Sequence[Word]) -> None:
        self.words, self.pieces = words, _slices(_cuts(words, SHORT_PAUSE))
        # No window straddles two pieces, so none blurs a short answer with its question.
        windows = [self._windows(words[piece], len(samples) / RATE) for piece in self.pieces]
        spans = [(int(start * RATE), int(end * RATE)) for times in windows for start, end in times]
        vectors = np.split(embed_voices(samples, spans), np.cumsum(list(map(len, windows)))[:-1])
        self.word_vectors = list(map(self._at_words, self.pieces, windows, vectors))
        self.vectors = np.stack([piece_vectors.mean(0) for piece_vectors in vectors])
        seconds = np.array([times[-1, 1] - times[0, 0] for times in windows])
        self.questions = np.flatnonzero([is_question(words[piece][-1].text) for piece in self.pieces[:-1]])
        # Answers count however short they are, since a participant may say little else.
        is_typical = (seconds >= SHORTEST_TYPICAL_SECONDS) | np.isin(range(len(seconds)), self.questions + 1)
        self.weights = seconds.clip(0, LONGEST_WEIGHT_SECONDS) * (is_typical if is_typical.sum() > 1 else 1)

    @staticmethod
    def _windows(words: Sequence[Word], length: float) -> Floats:
        """(windows, 2): the start and end of each."""
        start, end = max(0, words[0].start - LEAD_SECONDS), min(length, words[-1].end + TAIL_SECONDS)
        room = max(0, end - start - WINDOW_SECONDS)
        starts = np.linspace(start, start + room, math.ceil(room / HOP_SECONDS) + 1)
        return np.stack([starts, np.minimum(starts + WINDOW_SECONDS, end)], 1)

    def _at_words(self, piece: slice, windows: Floats, vectors: Floats) -> Floats:
        """For each word, the mean of the windows around it."""
        middles = np.array([(word.start + word.end) / 2 for word in self.words[piece]])
        weights = np.exp(-0.5 * ((middles[:, None] - windows.mean(1)) / HOP_SECONDS) ** 2)
        means: Floats = weights @ vectors / weights.sum(1, keepdims=True)
        return means

    def _labels(self, centres: Floats) -> Labels:
        labels: Labels = (self.vectors @ centres.T).argmax(1)
        return labels

    def _settled(self, centres: Floats) -> _Grouping:
        """k-means from these centres. One that is left without speech is dropped."""
        for _ in range(ROUNDS):
            members = (self._labels(_unit(centres)) == np.arange(len(centres))[:, None]) * self.weights
            members = members[members.any(1)]
            centres = members @ self.vectors
        return _Grouping(_unit(centres), members)

    def _starts(self, count: int) -> Iterator[Floats]:
        random, count = np.random.default_rng(0), min(count, int(np.count_nonzero(self.weights)))
        for _ in range(RANDOM_STARTS):
            yield random.choice(self.vectors, count, replace=False, p=self.weights / self.weights.sum())
        if count == 2 and len(self.questions):
            yield np.stack([self.vectors[self.questions].mean(0), self.vectors[self.questions + 1].mean(0)])

    def _answered(self, labels: Labels) -> int:
        """How many questions are followed by another voice."""
        return int(np.count_nonzero(labels[self.questions] != labels[self.questions + 1]))

    def _grouping(self, count: int) -> _Grouping:
        groupings = map(self._settled, self._starts(count))
        return max(groupings, key=lambda found: found.separation * (1 + self._answered(self._labels(found.centres))))

    def _unbiased_centres(self, grouping: _Grouping) -> Floats:
        """(pieces, voices, size): the centres without each piece, which would otherwise vouch for itself."""
        sums = grouping.members @ self.vectors - grouping.members.T[..., None] * self.vectors[:, None]
        is_alone = np.isclose(grouping.members.T, grouping.seconds)
        return _unit(np.where(is_alone[..., None], grouping.centres, sums))

    def _is_interview(self, grouping: _Grouping) -> bool:
        labels = np.einsum("pvs,ps->pv", self._unbiased_centres(grouping), self.vectors).argmax(1)
        return self._answered(labels) >= max(FEWEST_ANSWERS, ANSWERED_SHARE * len(self.questions))

    def are_surely_several(self) -> bool:
        """One person's voice changes with their mood too, but seldom back and forth."""
        grouping = self._grouping(2)
        takes_turns = np.count_nonzero(np.diff(self._labels(grouping.centres)[self.weights > 0])) > 2
        return self._is_interview(grouping) or grouping.are_distinct(TWO_VOICES if takes_turns else FAR_VOICES)

    def phrases(self, count: int | None) -> list[Phrase]:
        """Without a `count` there are two speakers, unless only one is heard. A third voice then gets no name."""
        grouping = self._grouping(count or 2)
        is_one = count is None and grouping.is_one_voice and not self._is_interview(grouping)
        if is_one or len(grouping.centres) == 1:
            return phrases_of_one(self.words, speaker_name(1))
        if count is None and len((three := self._grouping(3)).centres) == 3 and three.are_distinct(FAR_VOICES):
            grouping = three
        ranks = np.argsort(np.argsort(-grouping.seconds))
        groups = [str(rank) if rank < (count or 2) else "" for rank in ranks]
        pairs = zip(self.word_vectors, self._unbiased_centres(grouping), strict=True)
        cosines = np.concatenate([vectors @ centres.T for vectors, centres in pairs])
        phrases = _phrases(self.words, cosines / pdist(grouping.centres).min() / USUAL_ERROR, groups)
        return _numbered(phrases, sound_alike=grouping.likeness > FAR_VOICES)


def speaker_name(number: int) -> str:
    return f"Speaker {number}"


def _numbered(phrases: Sequence[Phrase], sound_alike: bool) -> list[Phrase]:
    """In the order in which they first speak. A misjudged "Hello" must not exchange the names of like voices."""

    def is_clear(phrase: Phrase) -> bool:
        return phrase.certainty >= LIKELY and not (sound_alike and word_count(phrase.text) <= GREETING_WORDS)

    surest_first = sorted(phrases, key=is_clear, reverse=True)
    groups = dict.fromkeys(phrase.speaker for phrase in surest_first if phrase.speaker)
    names = {group: speaker_name(number) for number, group in enumerate(groups, 1)}
    return [replace(phrase, speaker=names.get(phrase.speaker, "")) for phrase in phrases]
