"""The papers' voice networks. Like ours, each takes MFCCs and prosody, and gives a few numbers."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lowtide_lab.features.mfcc import N_MFCC, mfcc_matrices
from lowtide_lab.networks.default.voice import VoiceNetwork
from lowtide_lab.networks.scorer import VOICE_SIZE

FRAMES = 200


class FlatMfcc(nn.Module):
    """The first two seconds, padded to 100 by 200 and flattened."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(N_MFCC)
        self.dense = nn.Linear(N_MFCC * FRAMES, VOICE_SIZE)

    def forward(self, mfcc: Tensor, prosody: Tensor) -> tuple[Tensor]:
        fixed = nn.functional.pad(mfcc, (0, 0, 0, FRAMES))[:, :FRAMES]
        return (torch.tanh(self.dense(self.norm(fixed.mT).flatten(1)) / 20),)


class SpectrogramCnn(nn.Module):
    to_bands: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("to_bands", torch.from_numpy(mfcc_matrices()["dct"].copy()))
        self.picture = nn.Sequential(
            nn.Conv2d(1, 8, 4, stride=4, padding=2),
            nn.ReLU(),
            nn.Conv2d(8, 16, 3, stride=2, padding=1),
            nn.ReLU(),
        )
        self.summary = nn.Sequential(
            nn.BatchNorm1d(16 * 17), nn.Dropout(0.5), nn.Linear(16 * 17, VOICE_SIZE), nn.Tanh()
        )

    def forward(self, mfcc: Tensor, prosody: Tensor) -> tuple[Tensor]:
        decibels = mfcc @ self.to_bands
        maps = self.picture((decibels - decibels.mean((1, 2), keepdim=True))[:, None] / 20)
        return (self.summary(maps.mean(2).flatten(1)),)


class NoAudio(nn.Module):
    """For a network that uses the words alone."""

    def forward(self, mfcc: Tensor, prosody: Tensor) -> tuple[Tensor]:
        return (torch.zeros(len(mfcc), VOICE_SIZE),)


AUDIO_ENCODERS: dict[str, Callable[[], nn.Module]] = {
    "none": NoAudio,
    "ours": VoiceNetwork,
    "flat-mfcc": FlatMfcc,
    "spectrogram-cnn": SpectrogramCnn,
}
