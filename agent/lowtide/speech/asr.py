"""ASR and language id: Whisper, with a short window. No other module knows the engine or its thresholds."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.tokenizer import Tokenizer
from tokenizers import Tokenizer as Vocabulary

from lowtide.audio import RATE, Floats
from lowtide.audio.files import load_audio
from lowtide.bundle.cache import prepared
from lowtide.bundle.manifest import HubModel
from lowtide.inference.batching import Batcher
from lowtide.sample import SAMPLE
from lowtide.speech.endpointing import Utterance

WINDOW_S = 30  # what Whisper was trained on
_SHORTEST_WINDOW_S = 5  # below this it invents phrases for short answers
_FRAMES_PER_S = 50  # of the encoder's output
_SHORTEST_TAIL, _LENGTH_STEP = 160, 64  # frames; only encodings of one length can be decoded together
_BATCH_FRAMES = 3600  # eight short utterances, or three of the longest
_WORKERS = 2  # each has all the threads: one alone is quickest so, and two fill each other's waits
_TAIL_CLIPS_AT_S = (1, 12, 23, 34)
_TOKENS_PER_S = 10  # twice what fast talk needs, so that a loop ends soon
_LOOP_COMPRESSION = 2.4
_PEAK = 0.5
_LOG_PROBABILITIES = (-1.5, -1.0, -0.6)  # the mean of a transcript's tokens, from which each confidence holds


class Confidence(IntEnum):
    NONE = 0  # also for no words, or a loop
    LOW = 1
    FAIR = 2
    HIGH = 3


@dataclass(frozen=True)
class Transcript:
    text: str
    confidence: Confidence


class Whisper:
    """One converted Whisper model."""

    def __init__(self, folder: Path, device: str, threads: int, workers: int = 1) -> None:
        compute_type = "int8" if device == "cpu" else "default"
        self.model = ctranslate2.models.Whisper(
            str(folder), device, compute_type=compute_type, inter_threads=workers, intra_threads=threads
        )
        self._spectrogram = FeatureExtractor(feature_size=self.model.n_mels)

    def encode(self, samples: Floats, count: int) -> Floats:
        """Return `count` frames, for `samples` and the silence after them."""
        samples = samples * (_PEAK / max(float(np.abs(samples).max()), 1e-4))
        padded = np.pad(samples, (0, count * (RATE // _FRAMES_PER_S) - len(samples)))
        spectrogram = np.ascontiguousarray(self._spectrogram(padded, padding=0)[None], np.float32)
        encoded = self.model.encode(ctranslate2.StorageView.from_array(spectrogram), to_cpu=True)
        frames: Floats = np.array(encoded.to(ctranslate2.DataType.float32))[0]
        return frames


class ShortWindow(Whisper):
    """Encodes the utterance alone, then appends stored frames for the rest of the 30 s.

    The encoder accepts a short window and is several times faster on it, but the decoder loops
    unless it sees the padding that it was trained with. That padding hardly depends on the speech.
    """

    def __init__(self, folder: Path, device: str, threads: int, workers: int = 1) -> None:
        super().__init__(folder, device, threads, workers)
        self._tail: Floats = np.load(folder / "tail.npy")

    @staticmethod
    def window(samples: Floats) -> int:
        return round(_FRAMES_PER_S * max(_SHORTEST_WINDOW_S, len(samples) / RATE + 1))

    @classmethod
    def length(cls, samples: Floats) -> int:
        """With the tail. It depends on nothing but `samples`, since other padding gives other words."""
        return math.ceil((cls.window(samples) + _SHORTEST_TAIL) / _LENGTH_STEP) * _LENGTH_STEP

    def listen(self, samples: Floats) -> Floats:
        window = self.window(samples)
        spread = np.linspace(window, len(self._tail) - 1, self.length(samples) - window).astype(int)
        return np.concatenate([self.encode(samples, window), self._tail[spread]])


class Transcriber:
    """No transcript depends on the others in its batch: CTranslate2 gives each row its own int8 scale."""

    def __init__(self, folder: Path, language: str, device: str, threads: int) -> None:
        workers = min(_WORKERS, threads)
        self._whisper = ShortWindow(folder, device, threads, workers)
        self.queue = Batcher[Utterance, Transcript](
            self._transcribe, lambda utterance: ShortWindow.length(utterance.samples), _BATCH_FRAMES, workers
        )
        self._vocabulary = Vocabulary.from_file(str(folder / "tokenizer.json"))
        self._tokenizer = Tokenizer(
            self._vocabulary, self._whisper.model.is_multilingual, "transcribe", language
        )
        self._prompt = [*self._tokenizer.sot_sequence, self._tokenizer.no_timestamps]

    @property
    def device(self) -> str:
        return str(self._whisper.model.device)

    def transcribe(self, utterance: Utterance) -> Transcript:
        return self.queue.submit(utterance).result()

    def _transcribe(self, batch: Sequence[Utterance]) -> list[Transcript]:
        encodings = np.stack([self._whisper.listen(utterance.samples) for utterance in batch])
        budgets = [16 + round(utterance.seconds * _TOKENS_PER_S) for utterance in batch]
        results = self._decode(encodings, max(budgets))
        for at, budget in enumerate(budgets):
            if budget < max(budgets) and len(results[at].sequences_ids[0]) >= budget:
                (results[at],) = self._decode(encodings[at : at + 1], budget)  # alone, it stops sooner
        return list(map(self._transcript, results))

    def _decode(self, encodings: Floats, budget: int) -> list[Any]:
        results: list[Any] = self._whisper.model.generate(
            ctranslate2.StorageView.from_array(encodings),
            [self._prompt] * len(encodings),
            beam_size=1,
            max_length=2 * budget,  # CTranslate2 keeps half of it for the prompt
            return_scores=True,
        )
        return results

    def _transcript(self, result: Any) -> Transcript:
        tokens = result.sequences_ids[0]
        text = self._tokenizer.decode(tokens).strip()
        log_probability = result.scores[0] * len(tokens) / (len(tokens) + 1)
        loops = len(text.encode()) > _LOOP_COMPRESSION * len(zlib.compress(text.encode()))
        worded = any(character.isalnum() for character in text)
        reached = sum(log_probability >= least for least in _LOG_PROBABILITIES)
        return Transcript(text, Confidence(reached if worded and not loops else 0))

    def count_tokens(self, text: str) -> int:
        return len(self._vocabulary.encode(text, add_special_tokens=False).ids)


class LanguageFinder:
    def __init__(self, folder: Path, language: str, device: str, threads: int) -> None:
        self._whisper = ShortWindow(folder, device, threads)
        self._token = f"<|{language}|>"
        self.queue = Batcher[Floats, float](self._shares, ShortWindow.length, room=0, workers=1)

    def _shares(self, batch: Sequence[Floats]) -> list[float]:
        """The probability that each is in the language."""
        encodings = np.stack([self._whisper.listen(samples) for samples in batch])
        found = self._whisper.model.detect_language(ctranslate2.StorageView.from_array(encodings))
        return [float(dict(languages)[self._token]) for languages in found]


def prepared_whisper(model: HubModel, cache: Path) -> Path:
    def convert(folder: Path) -> None:
        from lowtide.bundle.whisper_weights import convert_whisper  # late, since it costs 100 MB

        convert_whisper(model, folder)
        # What the encoder makes of the silence after a short clip; see `ShortWindow`.
        whisper, speech = Whisper(folder, "cpu", threads=0), load_audio(SAMPLE)
        clips = [speech[at * RATE : (at + 2) * RATE] for at in _TAIL_CLIPS_AT_S]
        encodings = [whisper.encode(clip, WINDOW_S * _FRAMES_PER_S) for clip in clips]
        np.save(folder / "tail.npy", np.mean(encodings, axis=0))

    source = [Path(__file__), Path(__file__).parent.parent / "bundle" / "whisper_weights.py"]
    return prepared(model, "int8", source, cache, convert)
