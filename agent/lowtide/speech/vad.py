"""How likely each 32 ms frame is to be speech: webrtcvad wakes Silero, which decides."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import webrtcvad
from faster_whisper.utils import get_assets_path

from lowtide.audio import RATE, Floats
from lowtide.inference.graph import Graph

FRAME = 512
_WEBRTC_FRAME = 480
_CONTEXT = 64  # samples of the frame before, which Silero wants in front of each
_AWAKE_FRAMES = 60
_CATCH_UP_FRAMES = 7
_AT_ONCE = 32
_WAKE_PEAK = 0.3
_MAX_GAIN = 30.0
_PEAK_MEMORY = 0.99
_HZ = np.fft.rfftfreq(_CONTEXT + FRAME, 1 / RATE)
# What a telephone cuts off, and how much of the rectified voice stands in for it.
_LOST_BANDS = (((_HZ > 50) & (_HZ < 300), 0.5), (_HZ > 3600, 1.0))


@dataclass(frozen=True, eq=False)
class Frame:
    start: int  # in samples of the session
    end: int
    samples: Floats  # always FRAME of them: a last frame that is short is padded
    speech: float


def load_silero() -> Graph:
    return Graph(Path(get_assets_path()) / "silero_vad_v6.onnx", threads=1)


def _extend_bandwidth(frames: Floats) -> Floats:
    """Silero doubts a voice that lacks its lowest and highest harmonics, as on a telephone.

    Rectifying a voice makes them again. Each band gets only the power that it lacks, so no channel has to be
    recognised, and a quiet voice that has its own is left alone. Only Silero hears the result.
    """
    spectra, rectified = np.fft.rfft([frames, np.abs(frames)])
    for band, gain in _LOST_BANDS:
        harmonics = gain * rectified[:, band]
        has, needs = (np.square(np.abs(each)).sum(1, keepdims=True) for each in (spectra[:, band], harmonics))
        spectra[:, band] += harmonics * np.sqrt(np.maximum(0, needs - has) / (needs + 1e-18))
    return np.asarray(np.fft.irfft(spectra), np.float32)


class VoiceActivity:
    """Carries both detectors' state from one frame to the next."""

    def __init__(self, silero: Graph) -> None:
        self._silero = silero
        self._webrtc = webrtcvad.Vad(0)
        self._state = [np.zeros((1, 1, 128), np.float32)] * 2
        self._last: Floats = np.zeros(FRAME, np.float32)
        self._unseen: deque[Floats] = deque(maxlen=_CATCH_UP_FRAMES)
        self._awake = 0
        self._peak = 0.0
        self._rest: Floats = np.zeros(0, np.float32)
        self._start = 0  # of the next frame

    @property
    def position(self) -> int:
        return self._start + len(self._rest)

    def feed(self, samples: Floats) -> Iterator[Frame]:
        self._rest = np.concatenate([self._rest, samples])
        while len(self._rest) >= FRAME:
            yield from self._take(min(len(self._rest) // FRAME, _AT_ONCE) * FRAME)

    def flush(self, gap: int = 0) -> Iterator[Frame]:
        """Give out what is left. The next samples follow after `gap` that were lost."""
        if len(self._rest):
            yield from self._take(len(self._rest))
        self._start += gap

    def _take(self, count: int) -> list[Frame]:
        frames = np.zeros((-(-count // FRAME), FRAME), np.float32)
        frames.reshape(-1)[:count], self._rest = self._rest[:count], self._rest[count:]
        starts, self._start = range(self._start, self._start + count, FRAME), self._start + count
        speech = [
            each for awake, run in groupby(frames, self._is_awake) for each in self._hear([*run], awake)
        ]
        return [
            Frame(start, min(start + FRAME, self._start), samples, probability)
            for start, samples, probability in zip(starts, frames, speech, strict=True)
        ]

    def _hear(self, frames: list[Floats], awake: bool) -> list[float]:
        """Several frames in one call cost Silero little more than one."""
        inputs = [np.concatenate([one[-_CONTEXT:], other]) for one, other in pairwise([self._last, *frames])]
        self._last = frames[-1]
        if not awake:
            self._unseen.extend(inputs)
            return [0.0] * len(frames)
        hidden, cell = self._state
        heard = _extend_bandwidth(np.stack([*self._unseen, *inputs]))
        speech, *self._state = self._silero.run(input=heard, h=hidden, c=cell)
        self._unseen.clear()
        return list(map(float, speech.ravel()[-len(frames) :]))

    def _is_awake(self, frame: Floats) -> bool:
        self._awake = _AWAKE_FRAMES if self._stirs(frame) else max(0, self._awake - 1)
        return self._awake > 0

    def _stirs(self, frame: Floats) -> bool:
        # webrtcvad sleeps through quiet speech, and depressed people often speak quietly: amplify for it.
        self._peak = max(float(np.abs(frame).max()), self._peak * _PEAK_MEMORY)
        gain = _WAKE_PEAK / max(self._peak, _WAKE_PEAK / _MAX_GAIN)
        pcm = (frame[:_WEBRTC_FRAME] * gain * 32767).astype(np.int16)
        return bool(self._webrtc.is_speech(pcm.tobytes(), RATE))
