import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from datasets_dsg.read.cues import Cue
from datasets_dsg.read.frames import Frames
from datasets_dsg.read.pooling import pool
from datasets_dsg.read.times import repair_times
from datasets_dsg.record import Turn
from datasets_dsg.splits import person_folds

times = st.integers(0, 40).map(float)
values = st.one_of(st.integers(-1000, 1000).map(float), st.sampled_from([math.nan, math.inf]))
frames = st.lists(st.tuples(times, values), min_size=1, max_size=40)
sound_times = st.lists(times, min_size=6, max_size=20, unique=True).map(sorted)


def pooled(frames, turns):
    stamps, column = np.array(frames).T
    return pool([Frames(["x"], stamps, column[:, None].astype(np.float32))], turns, "audio", []).values


def as_cues(bounds):
    return [Cue(str(start), "", start, end) for start, end in zip(bounds[::2], bounds[1::2], strict=False)]


@given(frames, st.lists(st.tuples(times, times).map(sorted), min_size=1, max_size=8))
def test_pooling_equals_a_plain_loop(frames, spans):
    inside = [[value for time, value in frames if start <= time < end and math.isfinite(value)] for start, end in spans]
    expected = np.reshape([[np.mean(turn), np.std(turn)] for turn in inside if turn], (-1, 2))
    np.testing.assert_allclose(pooled(frames, [Turn("a", "", *span) for span in spans]), expected, 1e-5, 1e-4)


@given(frames)
def test_windows_cover_every_frame_when_turns_have_no_times(frames):
    assert len(pooled(frames, [Turn("a")])) == len({time // 10 for time, value in frames if math.isfinite(value)})


@given(st.lists(st.tuples(*[st.one_of(times, st.sampled_from([math.nan, -3.0]))] * 2), max_size=12))
def test_repaired_times_are_sound_and_no_row_moves(spans):
    cues = [Cue(str(index), "", *span) for index, span in enumerate(spans)]
    repaired = repair_times(cues, [])
    assert [cue.text for cue in repaired] == [cue.text for cue in cues]
    assert all(0 <= cue.start < cue.end or (math.isnan(cue.start) and math.isnan(cue.end)) for cue in repaired)


@given(sound_times)
def test_sound_times_are_left_alone(bounds):
    assert repair_times(as_cues(bounds), repairs := []) == as_cues(bounds) and not repairs


@given(sound_times)
def test_a_last_row_that_starts_with_the_first_starts_after_the_one_before(bounds):
    *earlier, last = as_cues(bounds)
    repaired = repair_times([*earlier, Cue(last.text, "", earlier[0].start, last.end)], repairs := [])
    assert repaired == [*earlier, Cue(last.text, "", earlier[-1].end, last.end)] and len(repairs) == 1


@given(st.lists(st.sampled_from("abcdefghijkl")).map(lambda visits: [*visits, *"abcde"]), st.integers(2, 5))
def test_a_persons_visits_share_a_fold(persons, count):
    folds = person_folds(persons, count, "outer")
    assert len(set(zip(persons, folds, strict=True))) == len(set(persons))
    assert set(folds) == set(range(count))
    assert person_folds(persons[::-1], count, "outer").tolist() == folds[::-1].tolist()
