"""Words and speech that each assembly misses."""

import re
from collections.abc import Callable, Iterable

import numpy as np
from faster_whisper.vad import get_vad_model

from lowtide.audio import Floats
from lowtide.bench.clips import Clip
from lowtide.inference.graph import Graph
from lowtide.speech.endpointing import find_utterances
from lowtide.speech.vad import FRAME, VoiceActivity

_SPELLED = {"mr": "mister", "mrs": "missus", "dr": "doctor", "ok": "okay"}


def word_error_rate(clips: Iterable[Clip], silero: Graph, transcribe: Callable[..., str]) -> float:
    """In percent. `transcribe` is given each utterance, so both assemblies hear the same cuts."""
    errors = total = 0
    for clip in clips:
        said = _words(clip.words)
        errors += edit_distance(
            said, _words(" ".join(map(transcribe, find_utterances(silero, clip.samples))))
        )
        total += len(said)
    return 100 * errors / max(1, total)


def edit_distance(said: list[str], heard: list[str]) -> int:
    row = list(range(len(heard) + 1))
    for index, word in enumerate(said, 1):
        previous, row = row, [index]
        for at, other in enumerate(heard):
            row.append(min(previous[at] + (word != other), previous[at + 1] + 1, row[at] + 1))
    return row[-1]


def in_noise(clip: Clip, snr_db: float) -> Clip:
    noise = np.random.default_rng(len(clip.samples)).standard_normal(len(clip.samples), np.float32)
    return Clip(clip.samples + noise * clip.samples.std() / 10 ** (snr_db / 20), clip.words)


def quiet_recall(samples: Floats, silero: Graph) -> tuple[float, float]:
    """Of the frames that Silero calls speech, the shares that Lowtide and Silero find at -30 dB."""
    samples = samples[: len(samples) // FRAME * FRAME]
    quiet = np.asarray(np.round(samples * 10 ** (-30 / 20) * 32768) / 32768, np.float32)
    speech, alone = (get_vad_model()(sound.copy()).ravel() >= 0.5 for sound in (samples, quiet))
    ours = np.array([frame.speech >= 0.5 for frame in VoiceActivity(silero).feed(quiet)])
    return float(ours[speech].mean()), float(alone[speech].mean())


def _words(text: str) -> list[str]:
    return [_SPELLED.get(word, word) for word in re.findall(r"[\w']+", text.lower())]
