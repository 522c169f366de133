"""Talks to batches. Several share a row and cannot see each other, so that next to nothing is padding."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from lowtide.features.context import Line, Tokenize, joined, tokens_of
from lowtide_lab.corpora.examples import Example
from lowtide_lab.training.pretraining.material import Talk

_ROW, _ROWS = 160, 4  # tokens; rows in a batch
_LEAD = 44  # tokens of context, where a talk goes on in another window


@dataclass(frozen=True)
class Window:
    tokens: list[int]
    lines: list[int]  # of each token
    rated: dict[int, Example]  # by line


@dataclass(frozen=True)
class Batch:
    tokens: Tensor  # (rows, tokens)
    visible: Tensor  # (rows, tokens, tokens)
    means: Tensor  # (examples, all the tokens): the weights of each one's mean
    ends: Tensor  # the place of each one's last token
    examples: list[Example]


def windows(talk: Talk, tokenize: Tokenize) -> Iterator[Window]:
    lines: list[list[int]] = []
    rated: dict[int, Example] = {}
    for example in talk:
        told = [Line(" ".join(example.told), by_other=True)] if example.told else []
        new = [tokens_of(line, tokenize) for line in (*told, Line(example.text))]
        if (room := _ROW - 1 - sum(map(len, new))) < sum(map(len, lines)):
            yield Window(*joined(lines, tokenize), rated)
            lines, rated = _last_lines(lines, min(_LEAD, room)), {}
        lines += new
        rated[len(lines) - 1] = example
    if rated:
        yield Window(*joined(lines, tokenize), rated)


def _last_lines(lines: list[list[int]], most: int) -> list[list[int]]:
    """As many whole lines as fit in `most` tokens, or else the end of the last."""
    kept: list[list[int]] = []
    for line in reversed(lines):
        if len(line) > most:
            return kept or [line[-most:]]
        kept, most = [line, *kept], most - len(line)
    return kept


def batches(cut: Iterable[Window], rng: random.Random) -> list[list[list[Window]]]:
    """The windows of each row of each batch."""
    rng.shuffle(waiting := list(cut))
    rows: list[list[Window]] = []
    for window in waiting:
        has_room = (row for row in rows[-40:] if sum(len(each.tokens) for each in [*row, window]) <= _ROW)
        if (row := next(has_room, None)) is None:
            rows.append(row := [])
        row.append(window)
    rng.shuffle(rows)
    return [rows[at : at + _ROWS] for at in range(0, len(rows), _ROWS)]


def collate(rows: list[list[Window]]) -> Batch:
    tokens, talks, lines = (torch.full((len(rows), _ROW), value) for value in (0, -1, 0))
    places, rated = [], list[Example]()
    for number, row in enumerate(rows):
        start = 0
        for talk, window in enumerate(row):
            span = slice(start, start := start + len(window.tokens))
            tokens[number, span], lines[number, span] = (
                torch.tensor(window.tokens),
                torch.tensor(window.lines),
            )
            talks[number, span] = talk
            places += [(number, talk, line) for line in window.rated]
            rated += window.rated.values()
    same_talk, in_row = talks[:, :, None] == talks[:, None, :], torch.arange(len(rows))[:, None]
    own = torch.stack(
        [((in_row == r) & (talks == talk) & (lines == line)).flatten() for r, talk, line in places]
    )
    ends = (own * torch.arange(own.shape[1])).amax(1)
    visible = same_talk & (lines[:, :, None] >= lines[:, None, :])
    return Batch(tokens, visible, own / own.sum(1, keepdim=True), ends, rated)
