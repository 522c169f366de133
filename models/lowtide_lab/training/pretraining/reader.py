"""Teaches the reader what a statement shows: which symptoms, whose and when, and its grade of safety."""

import hashlib
import itertools
import logging
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from lowtide.bundle.hub import download
from lowtide.bundle.manifest import HubModel
from lowtide.features.context import ACTS, SAFETY, Tokenize
from lowtide.protocol.levels import STATES
from lowtide_lab.corpora.examples import LATER, UNKNOWN, Example
from lowtide_lab.networks.default.encoder import add_adapters, remove_adapters
from lowtide_lab.networks.default.reader import ALERTING, RATED, READINGS, Logits, Reader
from lowtide_lab.networks.estimator import Objective
from lowtide_lab.recipe import EncoderRecipe
from lowtide_lab.training.loop import train_loop
from lowtide_lab.training.pretraining.curriculum import Curriculum
from lowtide_lab.training.pretraining.material import Talk
from lowtide_lab.training.pretraining.packing import Batch, Window, batches, collate, windows

log = logging.getLogger(__name__)

KEPT = Path(__file__).parents[3] / "trained"  # in a clone of the repository
Epoch = Callable[[random.Random], list[Talk]]
Rows = list[list[Window]]
Weights = dict[str, Tensor]

_WARM_UP = 60  # steps
_LINES = 25  # in a usual batch
_SMOOTHING = 0.01  # of the grade; without it the reader is as sure when wrong as when right
_SEVERITY_MEAN, _SEVERITY_SCALE = 10.0, 6.0
# What each mark allows, of a symptom and of safety.
_READINGS = {
    None: ("not_discussed",),
    "+": ("present",),
    "*": ("present", "explained"),  # the line that explains it may be out of sight
    "-": ("absent",),
    "~": ("explained",),
    "?": ("present", "absent", "explained"),
    "@other": ("other",),
    "@past": ("past",),
    UNKNOWN: READINGS,
}
_GRADES = {
    "+": SAFETY[ALERTING:],
    "-": ("denied",),
    "?": ("none", "unclear"),
    "@past": ("history", "denied"),
}


@dataclass(frozen=True)
class Round:
    name: str  # of its file
    steps: list[Rows]
    learning_rate: float
    cool_down: float  # the share of its steps


def trained_reader(recipe: EncoderRecipe, data: Path, seed: int, folder: Path) -> Weights:
    """The adapters, and the head under `head.`. `folder` takes the checkpoints and the results.

    A round takes hours. So its result is named by the recipe and what it reads, and outlives new code.
    """
    results: list[Weights] = []
    for each in _rounds(recipe, Curriculum(data), seed):
        if not (path := KEPT / each.name).exists() and not (path := folder / each.name).exists():
            trained = _train(recipe, seed, each, results[-1] if results else {}, path.with_suffix(".pkl"))
            save_file(trained, part := path.with_suffix(".part"))
            part.replace(path)
        log.info("The trained reader is %s.", path)
        results.append(load_file(path))
    return averaged(results[-recipe.averaged_rounds :])


def averaged(results: Sequence[Weights]) -> Weights:
    """Each round has its own quirks on talk that it has never met, and they cancel in the mean."""
    return {name: torch.stack([each[name] for each in results]).mean(0) for name in results[0]}


def _rounds(recipe: EncoderRecipe, curriculum: Curriculum, seed: int) -> Iterator[Round]:
    def read(epoch: Epoch, count: int, seed: object) -> list[Rows]:
        rngs = (random.Random(f"{seed} {number}") for number in itertools.count())
        epochs = (batches((w for talk in epoch(rng) for w in windows(talk, tokenize)), rng) for rng in rngs)
        return list(itertools.islice(itertools.chain.from_iterable(epochs), count))

    tokenize = tokenizer(recipe.model)
    steps = read(curriculum.epoch, recipe.steps, seed)
    name = _name(f"{recipe.model_dump_json(exclude={'later_steps', 'averaged_rounds'})} {seed}", steps)
    yield Round(name, steps, recipe.learning_rate, 0.35)
    later: list[tuple[Epoch, float]] = [  # each with its share of the learning rate
        (curriculum.second_epoch, 0.75),
        *((partial(curriculum.later_epoch, LATER[: at + 1]), 0.75) for at in range(len(LATER))),
        (curriculum.sixth_epoch, 0.6),
        (curriculum.seventh_epoch, 0.5),
        (curriculum.last_epoch, 0.4),
    ]
    for count, (epoch, share) in zip(recipe.later_steps, later, strict=False):
        steps = read(epoch, count, name)
        yield Round(name := _name(name, steps), steps, share * recipe.learning_rate, 0.6)


def _name(start: str, steps: list[Rows]) -> str:
    digest = hashlib.sha256(start.encode())
    for window in (window for rows in steps for row in rows for window in row):
        labels = [
            (dict(e.marks), e.grade, e.severity, e.illness, sorted(e.acts)) for e in window.rated.values()
        ]
        digest.update(repr((window.tokens, labels)).encode())
    return f"reader-{digest.hexdigest()[:16]}.safetensors"


def _train(recipe: EncoderRecipe, seed: int, round: Round, start: Weights, checkpoint: Path) -> Weights:
    torch.manual_seed(seed)
    add_adapters((reader := Reader(recipe.model)).bert, recipe.adapted_layers, recipe.rank, start)
    reader.load_state_dict(start, strict=False)  # the head
    if halved := torch.cpu._is_avx512_bf16_supported():  # over twice as fast; elsewhere, far slower
        for module in reader.bert.modules():
            if isinstance(module, nn.Linear):
                module.bfloat16()

    def loss(rows: Rows) -> Tensor:
        batch = collate(rows)
        with torch.autocast("cpu", enabled=halved):
            states = reader.states(batch.tokens, batch.visible)
        return _loss(rate_lines(reader, states.float(), batch), batch.examples)

    def rate(step: int) -> float:
        return min((step + 1) / _WARM_UP, 1, (1 - step / len(round.steps)) / round.cool_down)

    objective = Objective(
        reader,
        round.steps,
        len(round.steps),
        loss,
        round.learning_rate,
        partial(torch.optim.lr_scheduler.LambdaLR, lr_lambda=rate),
        weight_decay=0.01,
        clip_norm=1.0,
        train_mode=False,  # dropout is slow on a CPU
    )
    train_loop(objective, "Training the reader", checkpoint)
    head = {name: value for name, value in reader.state_dict().items() if name.startswith("head.")}
    return remove_adapters(reader.bert) | head


def tokenizer(model: HubModel) -> Tokenize:
    loaded = Tokenizer.from_file(str(download(model, "tokenizer.json")))
    loaded.no_padding()
    return lambda text: list(loaded.encode(text).ids)


def rate_lines(reader: Reader, states: Tensor, batch: Batch) -> Logits:
    states = states.flatten(0, 1)
    return reader.classify(batch.means @ states, states[batch.ends])


def _loss(logits: Logits, said: list[Example]) -> Tensor:
    readings = torch.tensor([[_readings(example, symptom) for symptom in RATED] for example in said])
    grades = torch.tensor(list(map(_grades, said)))
    # To alert or not matters more than the grade.
    alerting = torch.arange(len(SAFETY)) >= ALERTING
    sides = alerting == (grades & alerting).any(-1, keepdim=True)
    safety = _surprise(logits.safety, grades) + _surprise(logits.safety, sides)
    safety -= _SMOOTHING * logits.safety.log_softmax(-1).mean(-1)

    labels = [(example.severity, example.relevant, example.illness) for example in said]
    known = torch.tensor([[label is not None for label in row] for row in labels])
    targets = torch.tensor([[float(label or 0) for label in row] for row in labels])
    severity = (logits.heads[:, :1] - (targets[:, :1] - _SEVERITY_MEAN) / _SEVERITY_SCALE) ** 2
    tags = cross_entropy(logits.heads[:, 1:], targets[:, 1:], reduction="none")
    heads = (torch.cat([severity, tags], 1) * known) @ torch.tensor([2, 1, 0.4])
    acts = torch.tensor([[float(act in example.acts) for act in ACTS] for example in said])
    dialogue = cross_entropy(logits.acts, acts, reduction="none").sum(-1)
    return (
        _surprise(logits.symptoms, readings).sum(-1) + 1.5 * safety + heads + 0.7 * dialogue
    ).sum() / _LINES


def _surprise(logits: Tensor, allowed: Tensor) -> Tensor:
    return -logits.log_softmax(-1).masked_fill(~allowed, -torch.inf).logsumexp(-1)


def _readings(example: Example, symptom: str) -> list[bool]:
    mark = example.marks.get(symptom)
    # An unsure mark on mood still shows that it came up. Self-harm often implies more than its labels say.
    implied = mark is None and example.self_harm and symptom in ("mood", "self_worth")
    allowed = STATES if implied or (mark == "?" and symptom != "mood") else _READINGS[mark]
    return [reading in allowed for reading in READINGS]


def _grades(example: Example) -> list[bool]:
    allowed = (
        (example.grade,) if example.grade else _GRADES.get(example.marks.get("self_harm", ""), ("none",))
    )
    return [grade in allowed for grade in SAFETY]
