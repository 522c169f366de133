"""Any recipe, as something that can be fitted to some people and asked about others."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import Tensor, nn

from lowtide.bundle.hub import download
from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle
from lowtide.config import Settings
from lowtide.sample import SCRIPT
from lowtide_lab.cache import Cache
from lowtide_lab.corpora.corpus import Corpus
from lowtide_lab.evaluation.metrics import Array
from lowtide_lab.hearing import Ears, Heard
from lowtide_lab.judge import Judge
from lowtide_lab.networks.encoder import SentenceEncoder
from lowtide_lab.networks.voice import VOICE_SIZE
from lowtide_lab.papers.classical import ESTIMATORS, margins
from lowtide_lab.papers.combiner import Combiner
from lowtide_lab.papers.model import PaperModel
from lowtide_lab.recipe import Recipe
from lowtide_lab.train import has_default_encoder, learner_for
from lowtide_lab.training.learner import Fitted
from lowtide_lab.training.voice import apply_voice


@dataclass(frozen=True)
class Cost:
    trained_parameters: int | None  # None where it is no network
    frozen_parameters: int
    ms_per_sentence: float


@dataclass(frozen=True)
class Predictor:
    logits: Callable[[Sequence[Heard]], Array]  # of the corpus's first class; above zero is yes
    cost: Callable[[], Cost]
    classes: Callable[[Sequence[Heard]], Array] | None = None  # indices, where there are several


class Contender:
    def __init__(
        self, settings: Settings, recipe: Recipe, corpus: Corpus, data: Path, *met: Sequence[Heard]
    ) -> None:
        """`met` is everyone it will be asked about, a corpus at a time."""
        self._recipe, self._corpus, default = recipe, corpus, Bundle.open(DEFAULT_BUNDLE)
        self._judge = Judge.of(default)
        if recipe.network is None:
            self._learner = learner_for(settings, recipe, data, corpus, Ears(settings, default))
        elif recipe.network.words != "tfidf":
            self._learner = paper = PaperModel(recipe, recipe.network, corpus, Cache(settings.cache_dir))
            for people in met:
                paper.meet(people)

    def fit(self, people: Sequence[Heard]) -> Predictor:
        network = self._recipe.network
        if network and network.words == "tfidf":
            words = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+", stop_words="english")
            return self._classical(
                people, [FunctionTransformer(lambda some: [h.text for h in some]), words], None
            )
        fitted = self._learner.fit(people)
        if network and network.head in ESTIMATORS:
            fused = FunctionTransformer(
                lambda some: [_pooled(fitted, heard, Combiner.fuse) for heard in some]
            )
            return self._classical(people, [fused, StandardScaler()], fitted)
        judge = self._judge.using(fitted)

        def logits(some: Sequence[Heard]) -> Array:
            verdicts = [judge(heard.turns) for heard in some]
            found = np.array([verdict.logit for verdict in verdicts])
            # The papers' networks answer for everyone. Ours abstains, and pays for it with a middle rank.
            scored = np.array([bool(network) or verdict.assessed for verdict in verdicts])
            return np.where(scored, found, np.median(found[scored]) if scored.any() else 0)

        def classes(some: Sequence[Heard]) -> Array:
            return np.array([_pooled(fitted, heard, Combiner.classify).argmax() for heard in some])

        return Predictor(logits, lambda: self._cost(fitted), classes)

    def _classical(self, people: Sequence[Heard], steps: list[object], fitted: Fitted | None) -> Predictor:
        assert self._recipe.network is not None
        model = make_pipeline(*steps, ESTIMATORS[self._recipe.network.head](self._recipe.seed))
        model.fit(people, [heard.visit.depressed for heard in people])

        def cost() -> Cost:
            if fitted:
                return self._cost(fitted)
            some = people[:20]
            return Cost(
                None,
                0,
                _cpu_ms(lambda: [margins(model, [h]) for h in some]) / sum(len(h.turns) for h in some),
            )

        return Predictor(lambda some: margins(model, some), cost)

    @torch.no_grad()
    def _cost(self, fitted: Fitted) -> Cost:
        """The text side and the fusion, in torch and full precision, on the sample's sentences."""
        recipe, lines = self._recipe, SCRIPT.read_text("utf-8").splitlines()
        encoder = (
            fitted.encoder or SentenceEncoder(recipe.encoder.model, heads=has_default_encoder(recipe)).eval()
        )
        tokenizers = [
            recipe.reading.tokenizer(download(source, "tokenizer.json")) for source in recipe.encoder.sources
        ]

        def score(line: str) -> Tensor:
            embedding = encoder(*(torch.tensor([each(line)]) for each in tokenizers))[0]
            logits: Tensor = fitted.fusion(embedding[None], torch.zeros(1, 1, VOICE_SIZE))
            return logits

        whole = nn.ModuleList([encoder, fitted.voice, fitted.fusion])
        trained, frozen = (
            sum(p.numel() for p in whole.parameters() if p.requires_grad == kind) for kind in (True, False)
        )
        return Cost(trained, frozen, _cpu_ms(lambda: list(map(score, lines))) / len(lines))


@torch.no_grad()
def _pooled(fitted: Fitted, heard: Heard, stage: Callable[[Combiner, Tensor, Tensor], Tensor]) -> Array:
    """The mean of one stage's output over a person's sentences."""
    assert isinstance(fitted.fusion, Combiner)
    silent, words, voices = np.zeros(VOICE_SIZE, np.float32), [], []
    for turn in fitted.reread([turn for turn in heard.turns if turn.counted]):
        words += [sentence.embedding for sentence in turn.sentences]
        voices += [apply_voice(fitted.voice, turn.voice)[0] if turn.voice else silent] * len(turn.sentences)
    words, voices = words or [np.zeros(fitted.fusion.words.in_features, np.float32)], voices or [silent]
    return (
        stage(fitted.fusion, *(torch.from_numpy(np.stack(side))[None] for side in (words, voices)))[0]
        .mean(0)
        .numpy()
    )


def _cpu_ms(work: Callable[[], object]) -> float:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    began = time.thread_time()
    work()
    elapsed = time.thread_time() - began
    torch.set_num_threads(threads)
    return 1000 * elapsed
