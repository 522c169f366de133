"""Trains the network that a recipe's `[network]` section describes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.scoring.window import WINDOW
from lowtide.transcripts.sentences import split_sentences
from lowtide_lab.cache import Cache
from lowtide_lab.corpora.corpus import Corpus
from lowtide_lab.hearing import Heard
from lowtide_lab.networks.voice import VOICE_SIZE
from lowtide_lab.papers.combiner import Combiner
from lowtide_lab.papers.hearers import FRAMES, HEARERS, Mute
from lowtide_lab.papers.pair import TunedPair
from lowtide_lab.papers.readers import ONLY_THE_MEAN, READERS, Tokens
from lowtide_lab.papers.states import Assembled, frozen, padded, token_states
from lowtide_lab.recipe import NetworkRecipe, Recipe
from lowtide_lab.training.descent import descend
from lowtide_lab.training.fusion import Case, case_of
from lowtide_lab.training.learner import Fitted
from lowtide_lab.training.paired import embed_voices
from lowtide_lab.training.swarm import swarm

_TOGETHER = 32  # sentences of like length, which are padded alike
_PRETRAINED_RATE = 0.05


@dataclass(frozen=True)
class _Labelled:
    case: Case
    classes: Tensor  # a probability for each


class PaperModel:
    def __init__(self, recipe: Recipe, network: NetworkRecipe, corpus: Corpus, cache: Cache) -> None:
        self._recipe, self._network, self._corpus, self._cache = recipe, network, corpus, cache
        self._sources = recipe.encoder.sources
        self._states: dict[str, list[Tensor]] = {}

    def meet(self, people: Iterable[Heard]) -> None:
        """Compute the frozen states of everyone at once, so that all folds and recipes share one cache."""
        self._learn_states(
            text for heard in people for turn in heard.turns for text in split_sentences(turn.text)
        )

    def fit(self, people: Sequence[Heard], left_out: Sequence[Heard] = ()) -> Fitted:
        torch.manual_seed(self._recipe.seed)
        self.meet([*people, *left_out])
        network, cases = self._network, self._labelled(people)
        spoken = any(turn.voice for labelled in cases for turn in labelled.case.turns)
        reader, voice = self._new_reader(), HEARERS[network.voice]() if spoken else Mute()
        combiner = Combiner(network.fusion, lstm=network.head == "lstm", classes=len(cases[0].classes))
        modules, prepare = (
            nn.ModuleList([reader, voice, combiner]),
            partial(self._prepare, reader, voice, combiner),
        )
        steps = max(network.fewest_steps, network.epochs * len(cases) // network.batch)
        if network.optimiser == "swarm":
            curves = swarm(modules, cases, prepare, passes=3 * steps * network.batch, seed=self._recipe.seed)
        else:
            slow = dict.fromkeys(
                reader.pretrained() if isinstance(reader, TunedPair) else (), _PRETRAINED_RATE
            )
            curves = descend(
                modules, cases, prepare, steps, network.batch, network.learning_rate, self._recipe.seed,
                left_out=self._labelled(left_out), slow=slow,
            )  # fmt: skip
        encoder = Assembled([frozen(source, network.depth) for source in self._sources], reader).eval()
        return Fitted(voice, combiner, curves, encoder, partial(self._reread, reader))

    def _new_reader(self) -> nn.Module:
        parts = [frozen(source, self._network.depth) for source in self._sources]
        features = parts[0].bert.config.hidden_size
        if self._network.words == "tuned-pair":
            return TunedPair(parts[0].top[0], parts[1].top[0], features)
        return READERS[self._network.words](features)

    def _labelled(self, people: Sequence[Heard]) -> list[_Labelled]:
        labelled = []
        for heard in people:
            case = case_of(heard, self._corpus.scale)
            if names := self._corpus.classes:
                classes = torch.tensor([float(name == heard.visit.condition) for name in names])
            else:
                classes = torch.tensor([case.target, -case.target]).sigmoid()
            labelled += [_Labelled(case, classes)] * bool(case.turns)
        return labelled

    def _prepare(
        self,
        reader: nn.Module,
        voice: nn.Module,
        combiner: Combiner,
        batch: list[_Labelled],
        rng: np.random.Generator,
    ) -> Callable[[], Tensor]:
        starts = [int(rng.integers(max(1, len(labelled.case.turns) - WINDOW + 1))) for labelled in batch]
        cases = [
            replace(b.case, turns=b.case.turns[at : at + WINDOW]) for b, at in zip(batch, starts, strict=True)
        ]
        said = [[split_sentences(turn.text) for turn in case.turns] for case in cases]
        read = self._batched([text for turns in said for texts in turns for text in texts])
        counts = [torch.tensor([len(texts) for texts in turns]) for turns in said]
        targets = torch.stack([labelled.classes for labelled in batch])
        if self._network.voice == "flat-mfcc":
            cases = [replace(case, turns=list(map(_first_seconds, case.turns))) for case in cases]

        def loss() -> Tensor:
            words, mask = padded(read(reader).split([int(count.sum()) for count in counts]))
            voices = torch.zeros(*mask.shape, VOICE_SIZE)
            if not isinstance(voice, Mute):
                embedded = zip(embed_voices(voice, cases, rng), counts, strict=True)
                voices, _ = padded([sound.repeat_interleave(count, 0) for sound, count in embedded])
            return nn.functional.cross_entropy(
                Tokens(words, mask).mean(combiner.classify(words, voices)), targets
            )

        return loss

    def _batched(self, texts: list[str]) -> Callable[[nn.Module], Tensor]:
        """Pad the texts' states now, and return what applies a reader to them."""
        self._learn_states(texts)
        order = torch.tensor([len(self._states[text][0]) for text in texts]).argsort()
        groups = []
        for group in order.split(len(texts) if self._network.words in ONLY_THE_MEAN else _TOGETHER):
            streams = map(padded, zip(*(self._states[texts[index]] for index in group.tolist()), strict=True))
            groups.append([Tokens(states.float(), mask) for states, mask in streams])
        return lambda reader: torch.cat([reader(*streams) for streams in groups])[order.argsort()]

    def _learn_states(self, said: Iterable[str]) -> None:
        if texts := sorted({text for text in said if text not in self._states}):
            depth, reading = self._network.depth, self._recipe.reading
            streams = [token_states(self._cache, source, depth, reading, texts) for source in self._sources]
            if self._network.words in ONLY_THE_MEAN:
                streams = [[states.float().mean(0, keepdim=True) for states in stream] for stream in streams]
            self._states.update(zip(texts, map(list, zip(*streams, strict=True)), strict=True))

    @torch.no_grad()
    def _reread(self, reader: nn.Module, turns: Sequence[Turn]) -> list[Turn]:
        """The turns as a device with this reader would make them."""
        said = [split_sentences(turn.text) for turn in turns]
        texts = [text for sentences in said for text in sentences]
        vectors = iter(self._batched(texts)(reader).numpy() if texts else ())
        return [
            replace(turn, sentences=tuple(Sentence(next(vectors), 1.0) for _ in sentences))
            for turn, sentences in zip(turns, said, strict=True)
        ]


def _first_seconds(turn: Turn) -> Turn:
    if turn.voice is None:
        return turn
    mfcc = np.pad(turn.voice.mfcc[:FRAMES], ((0, max(0, FRAMES - len(turn.voice.mfcc))), (0, 0)))
    return replace(turn, voice=replace(turn.voice, mfcc=mfcc))
