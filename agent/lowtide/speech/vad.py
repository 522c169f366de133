"""How likely each 32 ms frame is to be speech: webrtcvad wakes Silero, which decides."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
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
_CATCH_UP_FRAMES = 8
_WAKE_PEAK = 0.3
_MAX_GAIN = 30.0
_PEAK_MEMORY = 0.99


@dataclass(frozen=True, eq=False)
class Frame:
    start: int  # in samples of the session
    end: int
    samples: Floats  # always FRAME of them: a last frame that is short is padded
    speech: float


def load_silero() -> Graph:
    return Graph(Path(get_assets_path()) / "silero_vad_v6.onnx", threads=1)


class VoiceActivity:
    """Carries both detectors' state from one frame to the next."""

    def __init__(self, silero: Graph) -> None:
        self._silero = silero
        self._webrtc = webrtcvad.Vad(0)
        self._state = [np.zeros((1, 1, 128), np.float32)] * 2
        self._context: Floats = np.zeros(_CONTEXT, np.float32)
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
            yield self._take(FRAME)

    def flush(self, gap: int = 0) -> Iterator[Frame]:
        """Give out what is left. The next samples follow after `gap` that were lost."""
        if len(self._rest):
            yield self._take(len(self._rest))
        self._start += gap

    def _take(self, count: int) -> Frame:
        samples = np.zeros(FRAME, np.float32)
        samples[:count], self._rest = self._rest[:count], self._rest[count:]
        self._start += count
        return Frame(self._start - count, self._start, samples, self._probability(samples))

    def _probability(self, frame: Floats) -> float:
        self._unseen.append(np.concatenate([self._context, frame]))
        self._context = frame[-_CONTEXT:]
        self._awake = _AWAKE_FRAMES if self._stirs(frame) else max(0, self._awake - 1)
        if not self._awake:
            return 0.0
        hidden, cell = self._state
        speech, *self._state = self._silero.run(input=np.stack(self._unseen), h=hidden, c=cell)
        self._unseen.clear()
        return float(speech.flat[-1])

    def _stirs(self, frame: Floats) -> bool:
        # webrtcvad sleeps through quiet speech, and depressed people often speak quietly: amplify for it.
        self._peak = max(float(np.abs(frame).max()), self._peak * _PEAK_MEMORY)
        gain = _WAKE_PEAK / max(self._peak, _WAKE_PEAK / _MAX_GAIN)
        pcm = (frame[:_WEBRTC_FRAME] * gain * 32767).astype(np.int16)
        return bool(self._webrtc.is_speech(pcm.tobytes(), RATE))
