"""Teaches the voice network acted sadness, the only labelled voices that are open to us."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from lowtide.audio import Floats
from lowtide.audio.files import load_audio
from lowtide.features.voice import Voice, describe_voice
from lowtide.speech.endpointing import find_utterances
from lowtide.speech.vad import load_silero
from lowtide_lab import degrade
from lowtide_lab.corpora.open_data import ActedClip
from lowtide_lab.mfcc import device_mfcc
from lowtide_lab.networks.voice import VoiceNetwork
from lowtide_lab.progress import track

_WORDS = 6  # in each of RAVDESS's two sentences
_LEARNED = ("sad", "neutral")  # calm sounds much like sad, and happy is told apart too easily
_VARIANTS = 6
_BATCH = 32


@dataclass(frozen=True)
class ActedVoice:
    actor: str
    emotion: str
    variants: list[Voice] = field(repr=False)  # the first is as recorded


def hear_actors(clips: list[ActedClip], seed: int) -> list[ActedVoice]:
    rng, silero, mfcc = np.random.default_rng(seed), load_silero(), device_mfcc()
    voices = []
    for clip in track(clips, "Hearing the actors"):
        if utterances := find_utterances(silero, load_audio(clip.path)):
            longest = max(utterances, key=lambda utterance: utterance.seconds)
            more = _VARIANTS - 1 if clip.emotion in _LEARNED else 0
            variants = [replace(longest, samples=_varied(longest.samples, rng)) for _ in range(more)]
            described = [describe_voice(utterance, _WORDS, mfcc) for utterance in (longest, *variants)]
            voices.append(ActedVoice(clip.actor, clip.emotion, described))
    return voices


def fit_voice(voices: list[ActedVoice], epochs: int, seed: int) -> VoiceNetwork:
    torch.manual_seed(seed)
    voices = [voice for voice in voices if voice.emotion in _LEARNED]
    rng, network = np.random.default_rng(seed), VoiceNetwork()
    steps = epochs * len(voices) // _BATCH
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
    sad = np.array([voice.emotion == "sad" for voice in voices])
    odds = np.where(sad, 1 / sad.sum(), 1 / (~sad).sum())
    for _ in track(range(steps), "Training the voice network"):
        chosen = rng.choice(len(voices), _BATCH, p=odds / odds.sum())
        _, logits = network(*stack_voices([voices[i].variants[rng.integers(_VARIANTS)] for i in chosen], rng))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            logits, torch.tensor(0.05 + 0.9 * sad[chosen])
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def stack_voices(voices: list[Voice], rng: np.random.Generator, frames: int = 200) -> tuple[Tensor, Tensor]:
    """A random stretch of each voice, looped where it is short."""
    stretches = [
        voice.mfcc.take(np.arange(frames) + rng.integers(max(20, len(voice.mfcc) - frames)), 0, mode="wrap")
        for voice in voices
    ]
    return torch.from_numpy(np.stack(stretches)), torch.from_numpy(
        np.stack([voice.prosody for voice in voices])
    )


@torch.no_grad()
def apply_voice(network: nn.Module, voice: Voice) -> list[Floats]:
    """The embedding, and from our own network also the logit of sadness."""
    return [
        output[0].numpy()
        for output in network(torch.from_numpy(voice.mfcc[None]), torch.from_numpy(voice.prosody[None]))
    ]


def _varied(samples: Floats, rng: np.random.Generator) -> Floats:
    samples = degrade.at_speed(samples, rng.uniform(0.9, 1.1))
    return degrade.with_noise(samples, rng.uniform(15, 45), rng)
