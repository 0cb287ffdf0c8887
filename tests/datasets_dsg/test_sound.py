"""Decoding, and the features of the voice."""

import io
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from scipy.io import wavfile
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2Model

from datasets_dsg.record import Turn
from datasets_dsg.recordings import files
from datasets_dsg.recordings.sound import RATE, as_floats, decode, excerpt
from datasets_dsg.recordings.transcription import Track
from datasets_dsg.recordings.voice import NAMES, SpeechEncoder, voice_frames
from modeling_dsg import DsgError
from tests.support.helpers import write
from tests.support.sound import ASR, TONE, encode, random_encoder, save


def loud_seconds(samples, rate=RATE):
    return [second for second in range(len(samples) // rate) if samples[second * rate :][:rate].std() > 2000]


def with_tones_at(path, seconds, picture=False):
    """A file with two seconds of sound at each of these times, and no packets between them."""
    with av.open(path, "w") as file:
        if picture:
            video = file.add_stream("mpeg4", rate=1, width=16, height=16)
        sound = file.add_stream("pcm_s16le", rate=RATE, layout="mono")
        if picture:
            file.mux([*video.encode(av.VideoFrame(16, 16, "yuv420p")), *video.encode(None)])
        for start in (second * RATE + offset for second in seconds for offset in range(0, 2 * RATE, 400)):
            frame = av.AudioFrame.from_ndarray(TONE[None, :400].astype(np.int16), layout="mono")
            frame.rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), start
            file.mux(sound.encode(frame))
    return path


@pytest.mark.parametrize(
    ("suffix", "codec"), [("flac", "flac"), ("mp3", "mp3"), ("mp4", "aac"), ("wma", "wmav2"), ("tta", "tta")]
)
def test_each_format_keeps_the_pitch(suffix, codec, tmp_path):
    assert files.is_recording(encode(tmp_path / f"tone.{suffix}", TONE, codec))
    (samples,) = decode(tmp_path / f"tone.{suffix}", repairs := [])
    values = voice_frames(Track(samples, [(0, RATE)]), []).values
    assert np.nanmedian(values[:, NAMES.index("pitch_semitones")]) == pytest.approx(12, abs=0.1)
    assert values[:, NAMES.index("pause")].mean() == pytest.approx(0.5, abs=0.05) and not repairs


def test_a_gap_in_the_timestamps_is_silence_and_is_counted(tmp_path):
    (samples,) = decode(with_tones_at(tmp_path / "a.mkv", [0, 8]), repairs := [])
    assert len(samples) == 10 * RATE and loud_seconds(samples) == [0, 1, 8, 9]
    assert repairs == ["the recording has no sound for 6.0 s, at 00:02"]


def test_sound_that_starts_after_the_picture_keeps_its_time(tmp_path):
    (samples,) = decode(with_tones_at(tmp_path / "a.mkv", [3], picture=True), repairs := [])
    assert loud_seconds(samples) == [3, 4] and not repairs


def test_an_excerpt_is_on_the_same_clock(tmp_path):
    path = with_tones_at(tmp_path / "a.mkv", [3, 8], picture=True)
    rate, samples = wavfile.read(io.BytesIO(excerpt(path, 4, 9)))
    assert len(samples) == 5 * rate and loud_seconds(samples, rate) == [0, 4]
    with pytest.raises(DsgError, match=r"a\.mkv has no sound at 01:00"):
        excerpt(path, 60, 61)


def test_a_timestamp_past_the_limit_is_refused_before_it_fills_the_memory(tmp_path):
    with pytest.raises(DsgError, match="longer than the limit"):
        decode(with_tones_at(tmp_path / "a.mkv", [0, 10**6]), [])


@pytest.mark.parametrize("title", ["Entretien été".encode("latin-1"), "访谈录音".encode("gbk")])
def test_a_title_in_any_encoding_does_no_harm(title, tmp_path):
    plain, name = save(tmp_path / "a.wav", TONE).read_bytes(), title.ljust(16, b"\0")
    chunks = plain[8:36] + b"LIST" + struct.pack("<I", 28) + b"INFOINAM" + struct.pack("<I", 16) + name + plain[36:]
    titled = write(tmp_path / "b.wav", b"RIFF" + struct.pack("<I", len(chunks)) + chunks)
    assert np.array_equal(decode(titled, []), decode(tmp_path / "a.wav", []))


@pytest.mark.parametrize(("suffix", "codec"), [("mp3", "mp3"), ("aac", "aac")])
def test_joined_files_are_read_whole_also_from_mono_to_stereo(suffix, codec, tmp_path):
    parts = [encode(tmp_path / f"{layout}.{suffix}", TONE, codec, layout).read_bytes() for layout in ("mono", "stereo")]
    channels = decode(write(tmp_path / f"joined.{suffix}", b"".join(parts)), [])
    assert [loud_seconds(samples) for samples in channels] == [[0, 1, 2, 3]] * 2


def damaged(path, first, last):
    """Twenty seconds, with noise in place of the packets between two times."""
    content = bytearray(encode(path, np.tile(TONE, 10)).read_bytes())
    with av.open(path) as file:
        for packet in file.demux():
            if packet.size and first <= packet.pts * packet.time_base < last:
                content[packet.pos : packet.pos + packet.size] = b"\x01\xff" * (packet.size // 2) + b"\1" * (
                    packet.size % 2
                )
    return write(path, bytes(content))


def test_damaged_sound_is_skipped_and_counted_and_what_follows_keeps_its_time(tmp_path):
    (samples,) = decode(damaged(tmp_path / "a.m4a", 5, 7), repairs := [])
    assert set(range(20)) - set(loud_seconds(samples)) == {5, 6}
    (repair,) = repairs
    assert "2.0 s" in repair and "00:05" in repair


def test_a_file_that_is_much_damaged_is_refused_with_the_place(tmp_path):
    with pytest.raises(DsgError, match=r"a\.m4a is damaged for 10 s, at 00:05"):
        decode(damaged(tmp_path / "a.m4a", 5, 15), [])


def test_a_file_that_was_cut_short_says_where_it_ends(tmp_path):
    whole = encode(tmp_path / "a.flac", np.tile(TONE, 10), "flac").read_bytes()
    decode(write(tmp_path / "a.flac", whole[: len(whole) // 2]), repairs := [])
    assert "though the file runs to 00:20" in repairs[-1]


@pytest.fixture(scope="module")
def small_encoder(tmp_path_factory):
    return random_encoder(tmp_path_factory.mktemp("models") / "small-encoder")


def test_an_encoder_gives_its_middle_layer_for_the_participants_speech_alone(small_encoder):
    samples = np.random.default_rng(0).normal(0, 3000, 4 * RATE).astype(np.int16)
    frames = SpeechEncoder(str(small_encoder))(Track(samples, [(0, 3 * RATE)]), [Turn("Yes.", "Well?", 1, 2)])
    inputs = Wav2Vec2FeatureExtractor()(as_floats(samples[RATE : 2 * RATE]), sampling_rate=RATE, return_tensors="pt")
    expected = Wav2Vec2Model.from_pretrained(small_encoder)(**inputs, output_hidden_states=True).hidden_states[2][0]
    assert frames.values == pytest.approx(expected.detach().numpy(), abs=1e-5)
    assert 1 < frames.times.min() < frames.times.max() < 2
    assert files.extractor_of(frames.names).startswith("small-encoder@folder-")


def test_an_encoder_that_cannot_be_used_says_why(small_encoder):
    with pytest.raises(DsgError, match="no speech encoder"):
        SpeechEncoder(ASR)
    with pytest.raises(DsgError, match="--audio FOLDER"):
        SpeechEncoder(files.extractor_of(SpeechEncoder(str(small_encoder)).names))
