"""Finds speech and transcribes it on this machine. Whisper never hears a silence, in which it would invent words."""

import hashlib
import json
import warnings
from functools import cached_property, lru_cache
from typing import Any

import torch
from tqdm.auto import tqdm
from transformers import AutoConfig, AutoProcessor, WhisperForConditionalGeneration

from modeling_dsg.errors import DsgError

from ..runtime.devices import best_dtype, release_memory
from ..runtime.pretrained import find_pretrained, load_weights
from ..runtime.store import Store, digest
from .sound import RATE, Samples, as_floats

# A stretch of speech, in samples.
Span = tuple[int, int]
WHISPER_SECONDS = 30
PAUSE_MILLISECONDS = 300
SPANS_PER_BATCH = 2


def _fingerprint(samples: Samples) -> str:
    return hashlib.sha256(samples.data).hexdigest()


def speech_spans(samples: Samples, used: list[str]) -> list[Span]:
    """`used` collects the cache's keys, which are claimed once the interview's words are known."""
    store, key = Store("transcriptions"), digest("speech", _fingerprint(samples))
    used.append(key)
    if (known := store.get(key)) is None:
        threads = torch.get_num_threads()
        import silero_vad  # Importing it limits PyTorch to one thread, for the whole process.

        torch.set_num_threads(threads)
        with warnings.catch_warnings(action="ignore"):
            found = silero_vad.get_speech_timestamps(
                torch.from_numpy(samples).float().div_(2**15),
                silero_vad.load_silero_vad(),
                max_speech_duration_s=WHISPER_SECONDS - 1,
                min_speech_duration_ms=100,
                min_silence_duration_ms=PAUSE_MILLISECONDS,
                speech_pad_ms=100,
            )
        store.put({key: (known := json.dumps([[span["start"], span["end"]] for span in found]).encode())})
    return [(start, end) for start, end in json.loads(known)]


class Recogniser:
    def __init__(self, name: str) -> None:
        self.source = find_pretrained(name)
        if AutoConfig.from_pretrained(self.source.folder, trust_remote_code=False).model_type != "whisper":
            raise DsgError(f"{name} is not a Whisper model. Choose another --asr.")

    @cached_property
    def processor(self) -> Any:
        return AutoProcessor.from_pretrained(self.source.folder, trust_remote_code=False)

    @cached_property
    def model(self) -> Any:
        return load_weights(WhisperForConditionalGeneration, self.source, best_dtype())

    def _features(self, clips: list[Samples]) -> Any:
        features = self.processor(list(map(as_floats, clips)), sampling_rate=RATE, return_tensors="pt")
        return features.input_features.to(self.model.device, self.model.dtype)

    def _options(self, clips: list[Samples], language: str | None) -> dict[str, str]:
        if not getattr(self.model.generation_config, "is_multilingual", False):
            return {}
        if language is None:
            # Once, on the longest clip: a lone "yes" could be any language.
            token = self.model.detect_language(self._features([max(clips, key=len)]))
            language = self.processor.tokenizer.convert_ids_to_tokens(int(token)).strip("<|>")
        if f"<|{language}|>" not in self.model.generation_config.lang_to_id:
            raise DsgError(f"{self.source.name} does not know the language {language!r}. Give a code such as en or zh.")
        return {"language": language, "task": "transcribe"}

    @torch.inference_mode()
    def transcribe(self, clips: list[Samples], language: str | None, used: list[str]) -> list[str]:
        """Each clip's words, cached by the model and the sound."""
        store = Store("transcriptions")
        keys = [digest(self.source.revision, language, _fingerprint(clip)) for clip in clips]
        used += keys
        missing = [index for index, key in enumerate(keys) if store.get(key) is None]
        missing.sort(key=lambda index: len(clips[index]))
        options = self._options(clips, language) if missing else {}
        starts = range(0, len(missing), SPANS_PER_BATCH)
        for start in tqdm(starts, "Transcribing", unit_scale=SPANS_PER_BATCH, unit="clip", delay=2, leave=False):
            batch = missing[start : start + SPANS_PER_BATCH]
            # Whisper can loop. Nobody speaks 14 tokens a second.
            budget = min(440, 12 + 14 * len(clips[batch[-1]]) // RATE)
            tokens = self.model.generate(self._features([clips[i] for i in batch]), max_new_tokens=budget, **options)
            texts = self.processor.batch_decode(tokens, skip_special_tokens=True)
            store.put({keys[index]: text.strip().encode() for index, text in zip(batch, texts, strict=True)})
        # Loading again takes a second, and the LLM needs the memory next.
        if vars(self).pop("model", None) is not None:
            release_memory()
        return [(store.get(key) or b"").decode() for key in keys]


shared_recogniser = lru_cache(maxsize=1)(Recogniser)
