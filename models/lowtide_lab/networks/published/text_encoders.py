"""From a sentence's token states to one vector. In a bundle, these layers are part of the encoder's graph.

Padding comes after the tokens and changes no encoder's output.
"""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

SIZE = 64


class Tokens(NamedTuple):
    states: Tensor  # (sentences, tokens, features), zeros where padded
    mask: Tensor  # (sentences, tokens)

    def mean(self, values: Tensor) -> Tensor:
        return (values * self.mask[..., None]).sum(1) / self.mask.sum(1, keepdim=True)

    def max(self, values: Tensor) -> Tensor:
        return values.masked_fill(~self.mask[..., None], -1e4).amax(1)


class Mean(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(features), nn.Dropout(0.3), nn.Linear(features, SIZE), nn.Tanh()
        )

    def forward(self, tokens: Tokens) -> Tensor:
        return self.layers.forward(tokens.mean(tokens.states))  # type: ignore[no-any-return]


class Cnn(nn.Module):
    """Filters of several widths, and the strongest response of each."""

    def __init__(self, features: int, widths: tuple[int, ...] = (2, 3, 4, 5), dropout: float = 0.5) -> None:
        super().__init__()
        counts = [len(part) for part in torch.arange(SIZE).tensor_split(len(widths))]
        self.filters = nn.ModuleList(
            nn.Sequential(nn.ConstantPad1d((0, width - 1), 0), nn.Conv1d(features, count, width), nn.ReLU())
            for width, count in zip(widths, counts, strict=True)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tokens) -> Tensor:
        responses = torch.cat([each(tokens.states.mT) for each in self.filters], 1).mT
        return self.dropout.forward(tokens.max(responses))


class Gru(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.gru = nn.GRU(features, SIZE, batch_first=True)

    def forward(self, tokens: Tokens) -> Tensor:
        return tokens.mean(self.gru(tokens.states)[0])


class BiLstm(nn.Module):
    """The two directions are added up."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.onward, self.backward = (nn.LSTM(features, SIZE, batch_first=True) for _ in range(2))

    def forward(self, tokens: Tokens) -> Tensor:
        from_the_end = (tokens.mask.sum(1, keepdim=True) - 1 - torch.arange(tokens.mask.shape[1])).clamp(
            min=0
        )
        reversed_states = tokens.states.gather(1, from_the_end[..., None].expand_as(tokens.states))
        return tokens.mean(self.onward(tokens.states)[0] + self.backward(reversed_states)[0])


class Transformer(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(features, SIZE)
        self.block = nn.TransformerEncoderLayer(SIZE, 4, 2 * SIZE, batch_first=True)

    def forward(self, tokens: Tokens) -> Tensor:
        return tokens.mean(self.block(self.narrow(tokens.states), src_key_padding_mask=~tokens.mask))


class GruCnn(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.gru = nn.GRU(features, SIZE, batch_first=True)
        self.cnn = Cnn(SIZE, widths=(1, 2, 3, 4, 5), dropout=0.25)

    def forward(self, tokens: Tokens) -> Tensor:
        return self.cnn.forward(Tokens(self.gru(tokens.states)[0] * tokens.mask[..., None], tokens.mask))


class LeNet(nn.Module):
    """Reads the mean state as a grey picture. Narrow, since a swarm cannot search many dimensions."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(features, elementwise_affine=False),
            nn.Unflatten(1, (1, 32, features // 32)),
            *(
                layer
                for inputs in (1, 4)
                for layer in (nn.Conv2d(inputs, 4, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2))
            ),
            nn.Flatten(),
            nn.Linear(4 * 8 * (features // 128), 8),
            nn.Tanh(),
            nn.ConstantPad1d((0, SIZE - 8), 0),
        )

    def forward(self, tokens: Tokens) -> Tensor:
        return self.layers.forward(tokens.mean(tokens.states))  # type: ignore[no-any-return]


class TunedPair(nn.Module):
    """BERT and GPT-2 side by side, fine-tuned together. Only each one's top layer learns."""

    def __init__(self, bert_top: nn.Module, gpt2_top: nn.Module, features: int) -> None:
        super().__init__()
        self.bert, self.gpt2 = (copy.deepcopy(top).requires_grad_() for top in (bert_top, gpt2_top))
        self.norm = nn.LayerNorm(features)
        self.joined = nn.Linear(2 * features, SIZE)

    def pretrained(self) -> list[nn.Parameter]:
        return [*self.bert.parameters(), *self.gpt2.parameters()]

    def forward(self, bert: Tokens, gpt2: Tokens) -> Tensor:
        first = self.bert(bert.states, attention_mask=(~bert.mask[:, None, None, :]) * -1e4)[:, 0]
        ahead = torch.full((gpt2.mask.shape[1],) * 2, -1e4).triu(1)
        # The paper takes GPT-2's first token, which has seen one word. The last has seen them all.
        is_last = torch.arange(gpt2.mask.shape[1]) == gpt2.mask.sum(1, keepdim=True) - 1
        last = (self.gpt2(gpt2.states, attention_mask=ahead[None, None]) * is_last[..., None]).sum(1)
        return self.joined.forward(torch.cat([first, self.norm(last)], -1))


class NoText(nn.Module):
    """For a network that uses the voice alone."""

    def __init__(self, features: int) -> None:
        super().__init__()

    def forward(self, tokens: Tokens) -> Tensor:
        return torch.zeros(len(tokens.mask), SIZE)


TEXT_ENCODERS: dict[str, Callable[[int], nn.Module]] = {
    "mean": Mean,
    "cnn": Cnn,
    "gru": Gru,
    "bilstm": BiLstm,
    "transformer": Transformer,
    "gru-cnn": GruCnn,
    "lenet": LeNet,
    "none": NoText,
}
ONLY_THE_MEAN = ("mean", "lenet", "none")  # so their states are averaged once, and not in every step
