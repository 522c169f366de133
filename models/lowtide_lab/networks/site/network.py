"""What a device runs of a site's model. All but the LSTM is set by regression."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from lowtide.features.voice import PROSODY_SIZE
from lowtide_lab.networks.default.fusion import LOGITS_PER_SEVERITY, FusionNetwork
from lowtide_lab.networks.default.voice import STATISTICS, VoiceNetwork
from lowtide_lab.networks.scorer import VOICE_SIZE

FACTORS = 6  # of each modality, in the tensor fusion
_MEMORY = 8

Start = Literal["default", "severity", "nothing"]


def linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight))
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer.requires_grad_(False)


class VoiceStatistics(nn.Module):
    SIZE = PROSODY_SIZE + STATISTICS

    def __init__(self) -> None:
        super().__init__()
        self.network = VoiceNetwork().requires_grad_(False)

    def forward(self, mfcc: Tensor, prosody: Tensor) -> Tensor:
        return torch.cat([prosody, self.network.statistics(mfcc)], 1)


class SiteVoice(nn.Module):
    """Gives the voice's share of the logit, then its factors. Typed text has zeros: the mean voice."""

    def __init__(self, reading: nn.Linear) -> None:
        super().__init__()
        self.statistics, self.reading = VoiceStatistics(), reading

    def forward(self, mfcc: Tensor, prosody: Tensor) -> Tensor:
        return pad(self.reading(self.statistics(mfcc, prosody)), (0, VOICE_SIZE - 1 - FACTORS))


class WhisperVoice(nn.Module):
    """The same, with a share from Whisper's encoder states. Where there are none, a device gives zeros."""

    def __init__(self, voice: SiteVoice, reading: nn.Linear) -> None:
        super().__init__()
        self.voice, self.reading, self.states = voice, reading, reading.in_features

    def forward(self, mfcc: Tensor, prosody: Tensor, states: Tensor) -> Tensor:
        share = self.reading(states)[:, :1] * (states.abs().sum() > 0)
        embedding: Tensor = self.voice(mfcc, prosody) + pad(share, (0, VOICE_SIZE - 1))
        return embedding


class Prior(nn.Module):
    """What is known before the site's people. They have no labels for anxiety or `explained`."""

    def __init__(self, start: Start, default: FusionNetwork | None = None) -> None:
        super().__init__()
        self.start, self.default = start, default

    def forward(self, words: Tensor) -> tuple[Tensor, ...]:
        """`FUSION_OUTPUTS`, or without the default's network only the first."""
        # Every encoder that has this head puts it first.
        logits = [words[..., 0] * (LOGITS_PER_SEVERITY if self.start == "severity" else 0)]
        if self.default:
            known, *others = self.default.eval().read(words, words.new_zeros(*words.shape[:2], VOICE_SIZE))
            logits = [known if self.start == "default" else logits[0], *others]
        return tuple(logits)


class Memory(nn.Module):
    """An LSTM over the tensor fusion. It starts from no correction at all."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM((FACTORS + 1) ** 2, _MEMORY, batch_first=True)
        self.correction = nn.Linear(_MEMORY, 1, bias=False)
        nn.init.zeros_(self.correction.weight)

    def forward(self, said: Tensor, sounded: Tensor) -> Tensor:
        one = torch.ones_like(said[..., :1])
        memory, _ = self.lstm(outer(torch.cat([said, one], -1), torch.cat([sounded, one], -1)))
        corrections: Tensor = self.correction(memory)[..., 0]
        return corrections


def outer(said: Tensor, sounded: Tensor) -> Tensor:
    return (said[..., :, None] * sounded[..., None, :]).flatten(-2)


class SiteFusion(nn.Module):
    """A sentence's logit is a sum: of its words, its voice, their product, and the LSTM."""

    idf: Tensor
    lexicon: Tensor
    product: Tensor

    def __init__(
        self, prior: Prior, reading: nn.Linear, weights: dict[str, Tensor], memory: Memory | None
    ) -> None:
        """`reading` takes the prior's logit and the words, and gives their share of the logit and factors."""
        super().__init__()
        self.prior, self.reading, self.memory = prior, reading, memory
        for name, weight in weights.items():
            self.register_buffer(name, weight)

    def forward(self, words: Tensor, voices: Tensor, ngrams: Tensor) -> tuple[Tensor, ...]:
        """The last output is the logit of each row of `ngrams`, which is added after pooling."""
        known, *others = self.prior(words)
        read = self.reading(torch.cat([known[..., None], words], -1))
        said, sounded = read[..., 1:], voices[..., 1 : 1 + FACTORS]
        lexical = (normalize(ngrams * self.idf) * self.lexicon).sum(-1)
        logits = read[..., 0] + voices[..., 0] + (outer(said, sounded) * self.product).sum(-1)
        return logits + self.memory(said, sounded) if self.memory else logits, *others, lexical
