"""librosa's mel and DCT matrices, which a bundle carries so that a device need not import it."""

from functools import cache

import librosa
import numpy as np
import scipy.fft

from lowtide.audio import RATE, Floats
from lowtide.features.voice import Mfcc

N_FFT, HOP, N_MELS, N_MFCC = 512, 160, 128, 100


@cache
def mfcc_matrices() -> dict[str, Floats]:
    dct = scipy.fft.dct(np.eye(N_MELS), norm="ortho", axis=0)[:N_MFCC]
    mel = librosa.filters.mel(sr=RATE, n_fft=N_FFT, n_mels=N_MELS)
    return {"mel": mel.astype(np.float32), "dct": np.ascontiguousarray(dct, np.float32)}


def device_mfcc() -> Mfcc:
    return Mfcc(**mfcc_matrices(), hop=HOP)
