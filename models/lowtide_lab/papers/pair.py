"""BERT and GPT-2 side by side, fine-tuned together. Only each one's top layer learns."""

import copy

import torch
from torch import Tensor, nn

from lowtide_lab.papers.readers import SIZE, Tokens


class TunedPair(nn.Module):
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
