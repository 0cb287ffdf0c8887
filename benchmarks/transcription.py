"""DSG's transcription against faster-whisper's, in core-seconds and in word errors. See docs/performance.md.

pip install faster-whisper
python benchmarks/transcription.py DATA/voices --work DIR [--asr openai/whisper-small]

Few of the clips have a transcript, so the reference is what a far larger Whisper hears in each clip by itself.
DIR keeps the converted models and that reference.
"""

import argparse
import json
import os
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from ctranslate2.converters import TransformersConverter
from faster_whisper import BatchedInferencePipeline, WhisperModel
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from datasets_dsg.recordings.activity import speech_spans
from datasets_dsg.recordings.sound import RATE, Samples, as_floats, decode, mono
from datasets_dsg.recordings.transcription import Track, Transcriber
from datasets_dsg.runtime.pretrained import find_pretrained
from datasets_dsg.runtime.store import Store

REFERENCE = "openai/whisper-large-v3-turbo"
CLIP = 30 * RATE
CLIPS = {
    "conversations": ["phone.flac", "dev00.flac", "dev01.flac", "trn03.flac"],
    "readers": ["1688-M.opus", "1998-F.opus", "2033-M.opus", "2414-M.opus", "3080-F.opus", "3331-F.opus"],
}
# Each word with the second at which it is spoken.
Heard = list[tuple[str, float]]


def converted(name: str, work: Path) -> str:
    if not (folder := work / name.replace("/", "--")).exists():
        files = ["tokenizer.json", "preprocessor_config.json"]
        converter = TransformersConverter(str(find_pretrained(name).folder), copy_files=files, load_as_float16=True)
        converter.convert(str(folder), quantization="int8")
    return str(folder)


def load(folder: str) -> WhisperModel:
    return WhisperModel(folder, "cpu", compute_type="int8", cpu_threads=torch.get_num_threads())


def faster_whisper(folder: str, samples: Samples, batched: bool) -> Heard:
    """Greedy, without retries, and told the language."""
    run = BatchedInferencePipeline(load(folder)).transcribe if batched else load(folder).transcribe
    segments, _ = run(as_floats(samples), "en", beam_size=1, temperature=0, vad_filter=True, word_timestamps=True)
    return [(word.word, (word.start + word.end) / 2) for segment in segments for word in segment.words]


def ours(name: str, samples: Samples) -> Heard:
    (transcription,) = Transcriber(name, None, Store("transcriptions"))([Track(samples, speech_spans(samples))])
    return [(word.text, (word.start + word.end) / 2) for word in transcription.words]


def references(clips: Sequence[Samples], work: Path) -> list[str]:
    if not (path := work / "reference.json").exists():
        model = load(converted(REFERENCE, work))
        readings = (model.transcribe(as_floats(clip), "en", without_timestamps=True, beam_size=1) for clip in clips)
        path.write_text(json.dumps(["".join(segment.text for segment in segments) for segments, _ in readings]))
    return list(json.loads(path.read_text()))


def errors(reference: str, heard: str) -> tuple[int, int]:
    """The words that are wrong, missing or added, and the reference's words.

    The reference leaves out a last sentence that the clip cuts short, so words after its end do not count.
    """
    truth, words = (re.findall(r"[\w']+", EnglishTextNormalizer({})(text)) for text in (reference, heard))
    distances = list(range(len(words) + 1))
    for row, expected in enumerate(truth, 1):
        before, distances = distances, [row]
        for column, word in enumerate(words):
            distances.append(min(before[column] + (word != expected), before[column + 1] + 1, distances[-1] + 1))
    return min(distances), len(truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voices", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--asr", default="openai/whisper-small")
    parser.add_argument("--only", nargs="+", choices=("dsg", "batched", "sequential"))
    options = parser.parse_args()
    options.work.mkdir(exist_ok=True)
    paths = [options.voices / group / name for group, names in CLIPS.items() for name in names]
    clips = [mono(decode(path, []))[:CLIP] for path in paths]
    reference, folder = references(clips, options.work), converted(options.asr, options.work)
    lines = (options.voices / "conversations/phone.words.txt").read_text().splitlines()
    by_people = " ".join(line.split(maxsplit=5)[5] for line in lines)
    systems: dict[str, Callable[[Samples], Heard]] = {
        "dsg": partial(ours, options.asr),
        "batched": partial(faster_whisper, folder, batched=True),
        "sequential": partial(faster_whisper, folder, batched=False),
    }
    for name in options.only or systems:
        started = time.process_time()
        heard = systems[name](np.concatenate(clips))
        seconds = time.process_time() - started
        texts = ["".join(word for word, at in heard if at * RATE // CLIP == index) for index in range(len(clips))]
        (options.work / f"{name}.json").write_text(json.dumps(texts, indent=1))
        counts, talks = np.array(list(map(errors, reference, texts))), len(CLIPS["conversations"])
        parts = {"all": counts.sum(0), "conversations": counts[:talks].sum(0), "readers": counts[talks:].sum(0)}
        rates = parts | {"the call, against people's transcript": errors(by_people, texts[0])}
        described = "; ".join(f"{title} {wrong / words:.1%} of {words}" for title, (wrong, words) in rates.items())
        print(f"{name}: {seconds:.1f} core-seconds. Word errors: {described}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DSG_CACHE"] = cache
        main()
