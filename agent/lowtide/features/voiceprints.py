"""What tells one voice from another, for every two seconds of an utterance. Held in memory only."""

import numpy as np

from lowtide.audio import Floats
from lowtide.features.voice import Voice

_MEANS, _DEVIATIONS = 60, 20
PRINT_SIZE = _MEANS + _DEVIATIONS + 1
_FRAMES = 150  # loud ones, which is about 2 s of talk
_LOUD_WITHIN = 250  # of the first coefficient, which is about 22 dB


def voiceprints(voice: Voice) -> Floats:
    count = min(len(voice.mfcc), len(voice.pitch))
    loud = np.flatnonzero(voice.mfcc[:count, 0] > np.quantile(voice.mfcc[:, 0], 0.95) - _LOUD_WITHIN)
    prints = []
    for frames in np.array_split(loud, max(1, round(len(loud) / _FRAMES))):
        mfcc, pitch = voice.mfcc[frames], voice.pitch[frames]
        if len(frames) >= _FRAMES // 2 and np.isfinite(pitch).sum() >= 10:
            prints.append(
                [*mfcc[:, 1 : _MEANS + 1].mean(0), *mfcc[:, 1 : _DEVIATIONS + 1].std(0), np.nanmedian(pitch)]
            )
    return np.array(prints, np.float32).reshape(-1, PRINT_SIZE)
