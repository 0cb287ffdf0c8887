from itertools import combinations_with_replacement, pairwise

import numpy as np
import pytest
import torch
from transformers import AutoProcessor, WhisperForConditionalGeneration

from datasets_dsg.recordings import activity, transcription, whisper
from datasets_dsg.recordings.progress import listening
from datasets_dsg.recordings.sound import RATE, as_floats, decode, mono
from datasets_dsg.recordings.transcription import Track, Transcriber, Word, align
from datasets_dsg.runtime.pretrained import find_pretrained
from datasets_dsg.runtime.store import Store
from modeling_dsg import DsgError
from tests.support.helpers import SHARED, interrupt
from tests.support.sound import ASR, needs_real_speech, needs_synthesiser, read, save, voiced

LINES = ["How have you been?", "I have trouble sleeping every night.", "Do you feel tired?", "Yes."]


@pytest.fixture(scope="module")
def track(tmp_path_factory):
    interviewer, participant, _ = voiced(tmp_path_factory.mktemp("voices"), LINES)
    samples = ((interviewer + participant) / 2).astype(np.int16)
    return Track(samples, activity.speech_spans(samples))


def transcribe(track, language=None):
    (made,) = Transcriber(ASR, language, Store("transcriptions"))([track])
    return made


@needs_real_speech
def test_real_speech_is_transcribed_once(monkeypatch):
    (turn,) = read(SHARED / "tool-output/jfk.flac", participant_only=True).turns
    assert "what your country can do for you" in turn.text and turn.start < 1 and turn.end > 10
    monkeypatch.setattr(whisper, "load_weights", None)
    assert read(SHARED / "tool-output/jfk.flac", participant_only=True).turns == [turn]


@needs_real_speech
def test_words_fall_where_people_timed_them():
    samples = mono(decode(SHARED / "voices/conversations/phone.flac", []))
    lines = [
        line.split(maxsplit=5) for line in (SHARED / "voices/conversations/phone.words.txt").read_text().splitlines()
    ]
    words = [word for word in transcribe(Track(samples, activity.speech_spans(samples))).words if len(word.text) > 6]
    timed = [
        any(
            word.text.strip(" .,?") in text and float(start) - 0.2 < word.start < float(end)
            for *_, start, end, text in lines
        )
        for word in words
        if any(word.text.strip(" .,?") in line[-1] for line in lines)
    ]
    assert len(timed) > 12 and np.mean(timed) > 0.9


@needs_synthesiser
def test_speech_is_found_as_silero_itself_finds_it(track, monkeypatch):
    monkeypatch.setattr(activity, "FRAMES_AT_ONCE", 100)
    sound = torch.from_numpy(as_floats(track.samples))[None]
    expected = activity.silero_vad.load_silero_vad().audio_forward(sound, RATE)[0].tolist()
    assert list(activity.speech_probabilities(track.samples)) == pytest.approx(expected, abs=1e-4)


@needs_synthesiser
def test_in_float32_a_batch_gets_the_tokens_that_transformers_writes(track):
    sounds = [track.samples[: 3 * RATE], track.samples]
    ours = whisper.Whisper(find_pretrained(ASR), torch.float32)
    encodings = list(map(ours.encode, sounds))
    processor, model = AutoProcessor.from_pretrained(ASR), WhisperForConditionalGeneration.from_pretrained(ASR)
    for sound, hypothesis in zip(sounds, ours.decode(encodings, ours.language_of(encodings)), strict=True):
        features = processor(as_floats(sound), sampling_rate=RATE, return_tensors="pt").input_features
        assert hypothesis.tokens == model.generate(features, language="en")[0].tolist()


def test_the_alignment_is_the_best_of_all_paths():
    for attention in np.random.default_rng(0).normal(size=(20, 4, 7)):

        def gathered(starts, attention=attention):
            return sum(
                row[first : last + 1].sum()
                for row, (first, last) in zip(attention, pairwise([*starts, 6]), strict=True)
            )

        assert align(attention) == max(
            ([0, *rest] for rest in combinations_with_replacement(range(7), 3)), key=gathered
        )


def test_a_word_at_a_cut_goes_to_the_stretch_in_which_it_was_said():
    window = transcription._Window(0, np.zeros(0), [(0, RATE // 2), (60 * RATE, 61 * RATE), (90 * RATE, 91 * RATE)])
    words = [Word(" But", 0, 0.26), Word(" she", 0.26, 0.7), Word(" left?", 1.1, 1.7), Word(" Yes.", 1.9, 2.2)]
    assert [(word.start, word.end) for word in window.on_the_clock(words)] == [
        (0, 0.4),
        (60, 60.2),
        (60.6, 61),
        (90.1, 90.9),
    ]


@pytest.mark.parametrize(
    ("tokens", "repeated"), [([1, 2, *[7] * 24], 23), ([1, *[3, 4, 5, 6, 7, 8] * 4], 18), ([1, *[7, 8] * 5], 0)]
)
def test_a_loop_is_cut_and_a_stammer_is_not(tokens, repeated):
    assert whisper._looping(tokens) == repeated


@needs_synthesiser
def test_what_whisper_passes_over_is_heard_again(track, empty_cache, monkeypatch):
    words_in = transcription._words

    def without_the_last_answer(*arguments):
        words = words_in(*arguments)
        return words[:-1] if len(words) > 5 else words

    monkeypatch.setattr(transcription, "_words", without_the_last_answer)
    *_, asked, answer = transcribe(track).words
    assert (
        asked.text == " tired?" and answer.text.startswith(" Yes") and answer.start >= track.speech[-1][0] / RATE - 0.01
    )


@needs_synthesiser
def test_an_interrupted_transcription_resumes_and_shows_its_minutes(track, empty_cache, monkeypatch):
    monkeypatch.setattr(transcription, "WINDOW_SECONDS", 6)
    monkeypatch.setattr(transcription, "WINDOWS_PER_BATCH", 1)
    long = Track(samples := np.concatenate([track.samples, track.samples // 2]), activity.speech_spans(samples))
    encode, encoded, told = whisper.Whisper.encode, [], []
    monkeypatch.setattr(whisper.Whisper, "encode", lambda *given: encoded.append(len(given[1])) or encode(*given))
    with pytest.raises(KeyboardInterrupt), listening(lambda _stage, done, _total: done > 0.1 and interrupt()):
        transcribe(long)
    before = len(encoded)
    with listening(lambda *state: told.append(state)):
        text = "".join(word.text for word in transcribe(long).words)
    assert 0 < before < len(encoded) and sum(encoded) == sum(end - start for start, end in long.speech)
    assert text.count("every night") == 2 and told[-1] == ("transcribing", *[len(samples) / RATE / 60] * 2)


def test_chinese_has_a_word_for_each_character():
    model = whisper.Whisper(find_pretrained(ASR), torch.float32)
    tokens = model.tokenizer.encode("失眠吗?嗯,很累。", add_special_tokens=False)
    hypothesis = whisper.Hypothesis(tokens, [0.0] * len(tokens))
    attention = np.repeat(np.eye(len(tokens) + 1, dtype=np.float32), 10, axis=1)
    words = transcription._words(model, hypothesis, attention, "zh")
    assert "".join(word.text for word in words) == "失眠吗?嗯,很累。" and {"嗯,", "累。"} <= {
        word.text for word in words
    }
    assert all(last.end <= word.start < word.end for last, word in pairwise(words))


@needs_synthesiser
def test_an_unknown_language_is_refused(track, tmp_path):
    with pytest.raises(DsgError, match="does not know the language 'english'"):
        read(save(tmp_path / "a.wav", track.samples), language="english")
