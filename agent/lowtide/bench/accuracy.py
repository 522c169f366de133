"""Words and speech that each assembly misses."""

import re
from collections.abc import Iterable

import numpy as np
import soxr
from faster_whisper.vad import get_vad_model

from lowtide.audio import RATE, Floats
from lowtide.bench.clips import Clip
from lowtide.inference.graph import Graph
from lowtide.speech.vad import FRAME, VoiceActivity

_TELEPHONE_RATE, _TELEPHONE_HZ, _MU = 8000, (300, 3400), 255
_SPELLED = {"mr": "mister", "mrs": "missus", "dr": "doctor", "ok": "okay"}


def word_error_rate(pairs: Iterable[tuple[str, str]]) -> float:
    """In percent, of what was said and what was heard."""
    errors = total = 0
    for said, heard in pairs:
        errors += edit_distance(_words(said), _words(heard))
        total += len(_words(said))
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


def by_telephone(samples: Floats) -> Floats:
    """As a landline carries it: only its band, at 8 kHz, in 8 bits of µ-law."""
    hz, (low, high) = np.fft.rfftfreq(len(samples), 1 / RATE), _TELEPHONE_HZ
    band = np.fft.irfft(np.fft.rfft(samples) * ((hz >= low) & (hz <= high)), len(samples))
    line = soxr.resample(band, RATE, _TELEPHONE_RATE).clip(-1, 1)
    steps = np.round(127 * np.log1p(_MU * np.abs(line)) / np.log1p(_MU))
    line = np.sign(line) * np.expm1(steps / 127 * np.log1p(_MU)) / _MU
    return np.asarray(soxr.resample(line, _TELEPHONE_RATE, RATE), np.float32)


def words_kept(by_line: str, direct: str) -> float:
    """In percent, of the number of words that are heard without the telephone."""
    return 100 * len(_words(by_line)) / max(1, len(_words(direct)))


def quiet_recall(samples: Floats, silero: Graph) -> tuple[float, float]:
    """Of the frames that Silero calls speech, the shares that Lowtide and Silero find at -30 dB."""
    samples = samples[: len(samples) // FRAME * FRAME]
    quiet = np.asarray(np.round(samples * 10 ** (-30 / 20) * 32768) / 32768, np.float32)
    speech, alone = (get_vad_model()(sound.copy()).ravel() >= 0.5 for sound in (samples, quiet))
    ours = np.array([frame.speech >= 0.5 for frame in VoiceActivity(silero).feed(quiet)])
    return float(ours[speech].mean()), float(alone[speech].mean())


def _words(text: str) -> list[str]:
    return [_SPELLED.get(word, word) for word in re.findall(r"[\w']+", text.lower())]
