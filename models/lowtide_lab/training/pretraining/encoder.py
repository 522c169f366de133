"""Teaches the text encoder whom a sentence is about, how severe it sounds, and whether it voices self-harm.

It sees no questionnaire respondent, so one adapted encoder serves every fold of them.
"""

import random
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from tokenizers import Tokenizer
from torch import Tensor

from lowtide.bundle.hub import download
from lowtide.transcripts.sentences import split_sentences
from lowtide_lab.cache import Cache
from lowtide_lab.corpora import examples, open_data
from lowtide_lab.corpora.examples import TAGS, Example
from lowtide_lab.networks.default.encoder import SentenceEncoder, add_adapters, remove_adapters
from lowtide_lab.networks.estimator import Objective
from lowtide_lab.progress import track
from lowtide_lab.recipe import EncoderRecipe
from lowtide_lab.training.loop import train_loop

# Only picks which everyday sentences are worth training on: the ones that could be mistaken.
MISTAKABLE = re.compile(
    r"\b(?:feel|felt|tired|sleep|depress|sad|worr|stress|happ[yi]|enjoy|energy|interest|cry|hope|fine|good\b"
    r"|die|dead|death|dying|kill|suicid|hurt|shoot|gun|myself|any ?more|end it|give up|my life|bed\b)",
    re.IGNORECASE,
)
_FILLERS = (
    "Um,",
    "Uh,",
    "Well,",
    "I mean,",
    "Yeah,",
    "So,",
    "And",
    "I don't know,",
    "Honestly,",
    "You know,",
)
_TYPICAL_SEVERITY = {"low": 18.0, "mild": 7.0, "well": 2.0, "harm": 23.0}
_SEVERITY_MEAN, _SEVERITY_SCALE = 10.0, 6.0
_BATCH = 32
_HARD, _AT_RANDOM = 800, 1000  # sentences of small talk in each pass
_REVISED = 1500
_SMALL_TALK = ("chat", "other", "topic")
_HARM_EMPHASIS = 10  # one false alert is worse than many stray remarks

Item = TypeVar("Item")


def is_validation(passage: list[Example]) -> bool:
    """The encoder never sees these, so they show the LSTM the mistakes that it makes on new text."""
    return open_data.bucket(passage[0].text, 10) == 0


def calls(data: Path, *, validation: bool) -> list[str]:
    """The training calls' sentences. A third are for validation, to set the alert's threshold on."""
    sides = open_data.callers(data, is_test=False)
    return sorted(
        {
            text
            for name, side in sides.items()
            if (open_data.bucket(name, 3) == 0) == validation
            for text in side
        }
    )


def training_sentences(data: Path, seed: int) -> tuple[list[Example], list[str]]:
    """Return labelled sentences, and a pool of small talk to draw on."""
    written = [
        example
        for name in examples.names("train")
        for passage in examples.passages("train", name)
        if not is_validation(passage)
        for example in passage
    ]
    emotional = sorted({text for text in open_data.everyday_emotions(data) if MISTAKABLE.search(text)})
    harmless = tuple(tag for tag in TAGS if tag != "harm")
    written += [
        Example(text, harmless) for text in random.Random(seed).sample(emotional, min(300, len(emotional)))
    ]
    return written, [text for text in calls(data, validation=False) if len(text) < 200]


def adapt_encoder(
    recipe: EncoderRecipe, sentences: list[Example], small_talk: list[str], seed: int, cache: Cache
) -> dict[str, Tensor]:
    """Return the adapters, and the head under `head.`. An interrupted run resumes from `cache`."""
    torch.manual_seed(seed)
    encoder = SentenceEncoder(recipe.model).eval()
    add_adapters(encoder.bert, recipe.adapted_layers, recipe.rank)
    tokenizer = Tokenizer.from_file(str(download(recipe.model, "tokenizer.json")))
    tokenizer.enable_padding(pad_id=encoder.bert.config.pad_token_id)

    def classify(texts: list[str]) -> tuple[Tensor, Tensor]:
        encoded = tokenizer.encode_batch(
            [(text, recipe.hypothesis) if recipe.hypothesis else text for text in texts]
        )
        tokens, mask = (
            torch.tensor([e.ids for e in encoded]),
            torch.tensor([e.attention_mask for e in encoded]),
        )
        return encoder.classify(*encoder.read(tokens, mask))

    def loss(batch: list[Example]) -> Tensor:
        return _loss(*classify([example.text for example in batch]), batch)

    hard = [text for text in small_talk if MISTAKABLE.search(text)]
    inputs = repr((recipe.model_dump(exclude_none=True), sentences, small_talk, seed))
    for epoch in range(recipe.epochs + 1):
        rng, last = random.Random(f"{seed} {epoch}"), epoch == recipe.epochs
        if epoch == 1:
            hard = cache.call(_most_mistaken, classify, small_talk, key=inputs)
        batches = (_self_harm_pass if last else _whole_pass)(sentences, hard, small_talk, rng)
        rate = partial(_rate, *((0, 1) if last else (epoch, recipe.epochs)), len(batches))
        schedule = partial(torch.optim.lr_scheduler.LambdaLR, lr_lambda=rate)
        objective = Objective(
            encoder, batches, len(batches), loss, recipe.learning_rate, schedule,
            weight_decay=0.01, clip_norm=1.0, train_mode=False,  # dropout is slow on a CPU
        )  # fmt: skip
        train_loop(
            objective, f"Adapting the encoder, pass {epoch + 1}", cache.path(adapt_encoder, (inputs, epoch))
        )
    head = {name: value for name, value in encoder.state_dict().items() if name.startswith("head.")}
    return remove_adapters(encoder.bert) | head


def _rate(epoch: int, epochs: int, steps: int, step: int) -> float:
    """Linear warm-up, then linear decay."""
    done = (epoch + (step + 0.5) / steps) / epochs
    return min(done / 0.05, (1 - done) / 0.95)


@torch.no_grad()
def _most_mistaken(
    classify: Callable[[list[str]], tuple[Tensor, Tensor]], small_talk: list[str]
) -> list[str]:
    texts = sorted(small_talk, key=len)
    starts = track(range(0, len(texts), 2 * _BATCH), "Searching small talk for mistakes")
    tags = torch.cat([classify(texts[at : at + 2 * _BATCH])[0].softmax(-1) for at in starts])
    mistake = (
        tags[:, : len(examples.ABOUT_THE_SPEAKER)].sum(-1) + _HARM_EMPHASIS * tags[:, TAGS.index("harm")]
    )
    return 2 * [texts[index] for index in mistake.argsort(descending=True)[: _HARD // 2]]


def _loss(logits: Tensor, severity: Tensor, batch: list[Example]) -> Tensor:
    allowed = torch.tensor([[tag in example.tags for tag in TAGS] for example in batch])
    tagging = -logits.log_softmax(-1).masked_fill(~allowed, -torch.inf).logsumexp(-1).mean()
    targets, weights = torch.tensor([_severity(example) for example in batch]).T
    errors: Tensor = severity - (targets - _SEVERITY_MEAN) / _SEVERITY_SCALE
    return tagging + 1.5 * torch.mean(weights * errors**2)


def _severity(example: Example) -> tuple[float, float]:
    """A target and its weight: a grade counts in full, a tag's typical value a little."""
    if example.severity is not None:
        return example.severity, 1.0
    if len(example.tags) == 1 and example.tags[0] in _TYPICAL_SEVERITY:
        return _TYPICAL_SEVERITY[example.tags[0]], 0.3
    return 0.0, 0.0


def _whole_pass(
    sentences: list[Example], hard: list[str], small_talk: list[str], rng: random.Random
) -> list[list[Example]]:
    drawn = _some(hard, _HARD, rng) + _some(small_talk, _AT_RANDOM, rng)
    return _batches(sentences + [Example(text, _SMALL_TALK) for text in drawn], rng, run_ons=0.16)


def _self_harm_pass(
    sentences: list[Example], hard: list[str], small_talk: list[str], rng: random.Random
) -> list[list[Example]]:
    """Self-harm again, more often mid-sentence, against first-person small talk and some of the rest."""
    harm, rest = ([e for e in sentences if (e.tags == ("harm",)) == wanted] for wanted in (True, False))
    personal = [text for text in small_talk if re.search(r"\bI\b", text)]
    drawn = _some(sorted(set(hard)), _HARD // 2, rng) + _some(personal, _AT_RANDOM, rng)
    chosen = _some(harm, _REVISED, rng) + _some(rest, _REVISED, rng)
    return _batches(chosen + [Example(text, _SMALL_TALK) for text in drawn], rng, run_ons=0.35)


def _some(pool: list[Item], most: int, rng: random.Random) -> list[Item]:
    return rng.sample(pool, min(most, len(pool)))


def _batches(sentences: list[Example], rng: random.Random, run_ons: float) -> list[list[Example]]:
    """In batches of similar length, so that little is padding."""
    asides = [example.text for example in sentences if example.tags[0] == "chat" and len(example.text) < 70]
    varied = [Example(_augment(e.text, asides, rng, run_ons), e.tags, e.severity) for e in sentences]
    varied.sort(key=lambda example: len(example.text) + rng.uniform(0, 15))
    batches = [varied[at : at + _BATCH] for at in range(0, len(varied), _BATCH)]
    rng.shuffle(batches)
    return batches


def _augment(text: str, asides: list[str], rng: random.Random, run_ons: float) -> str:
    """Give every tag every style, or the encoder learns that whatever sounds spoken is small talk."""
    text, draw = " ".join(split_sentences(text)), rng.random()
    if draw < 0.12:
        text = f"{rng.choice(_FILLERS)} {examples.lowered(text)}"
    elif draw < 0.12 + run_ons:  # what matters may come anywhere in one breath
        before, after = rng.choice(((1, 0), (1, 0), (0, 1), (1, 1), (1, 1), (2, 1)))
        text = examples.run_on([*rng.choices(asides, k=before), text, *rng.choices(asides, k=after)], rng)
    draw = rng.random()
    return re.sub(r"[,']" if draw < 0.04 else ",", "", text) if draw < 0.14 else text
