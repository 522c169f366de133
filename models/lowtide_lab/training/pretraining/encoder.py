"""Teaches the text encoder which symptoms an answer affirms or denies, and how severe it sounds."""

import random
from functools import partial
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from lowtide.bundle.hub import download
from lowtide.protocol.levels import STATES, SYMPTOMS
from lowtide.scoring.symptoms import NOT_DISCUSSED, PRESENT
from lowtide_lab.cache import Cache
from lowtide_lab.corpora.examples import UNKNOWN, Example
from lowtide_lab.networks.batches import padded
from lowtide_lab.networks.default.encoder import SentenceEncoder, add_adapters, remove_adapters
from lowtide_lab.networks.estimator import Objective
from lowtide_lab.recipe import EncoderRecipe
from lowtide_lab.training.loop import train_loop
from lowtide_lab.training.pretraining.curriculum import Curriculum

Batch = list[tuple[list[int], Example]]

_BATCH = 24
_WARM_UP = 0.03
_SMOOTHING = 0.01  # of the label for self-harm; without it the encoder is as sure when wrong as when right
_SEVERITY_MEAN, _SEVERITY_SCALE = 10.0, 6.0
_IMPORTANCE = torch.tensor([2.0 if symptom == "self_harm" else 1.0 for symptom in SYMPTOMS])
# The states that each mark allows. The encoder cannot see an earlier turn, so to it `*` is present.
_ALLOWED = {
    None: ("not_discussed",),
    "+": ("present",),
    "*": ("present",),
    "-": ("absent",),
    "~": ("explained",),
    "?": ("present", "absent", "explained"),
    UNKNOWN: STATES,
}


def adapt_encoder(recipe: EncoderRecipe, data: Path, seed: int, cache: Cache) -> dict[str, Tensor]:
    """Return the adapters, and the head under `head.`. An interrupted run resumes from `cache`."""
    torch.manual_seed(seed)
    encoder = SentenceEncoder(recipe.model)
    add_adapters(encoder.bert, recipe.adapted_layers, recipe.rank)
    tokenizer, curriculum = (
        Tokenizer.from_file(str(download(recipe.model, "tokenizer.json"))),
        Curriculum(data),
    )
    tokenizer.no_padding()
    batches: list[Batch] = []
    for epoch in range(recipe.epochs):
        rng = random.Random(f"{seed} {epoch}")
        rows = [
            (tokenizer.encode(e.text, e.question or recipe.hypothesis).ids, e) for e in curriculum.epoch(rng)
        ]
        rows.sort(key=lambda row: len(row[0]) + rng.uniform(0, 3))  # so that little of a batch is padding
        batches += rng.sample(cut := [rows[at : at + _BATCH] for at in range(0, len(rows), _BATCH)], len(cut))

    def rate(step: int) -> float:
        done = (step + 0.5) / len(batches)
        return min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))

    schedule = partial(torch.optim.lr_scheduler.LambdaLR, lr_lambda=rate)
    objective = Objective(
        encoder, batches, len(batches), partial(_loss, encoder), recipe.learning_rate, schedule,
        weight_decay=0.01, clip_norm=1.0, train_mode=False,  # dropout is slow on a CPU
    )  # fmt: skip
    key = (recipe.model_dump_json(), seed, [[tokens for tokens, _ in batch] for batch in batches[::50]])
    train_loop(objective, "Adapting the text encoder", cache.path(adapt_encoder, key))
    head = {name: value for name, value in encoder.state_dict().items() if name.startswith("head.")}
    return remove_adapters(encoder.bert) | head


def _loss(encoder: SentenceEncoder, batch: Batch) -> Tensor:
    tokens, mask = padded([torch.tensor(ids) for ids, _ in batch])
    heads, symptoms = encoder.classify(*encoder.read(tokens, mask.long()))
    allowed = torch.tensor([[_allowed(example, symptom) for symptom in SYMPTOMS] for _, example in batch])
    logs = symptoms.log_softmax(-1)
    naming = -logs.masked_fill(~allowed, -torch.inf).logsumexp(-1) @ _IMPORTANCE
    naming -= _SMOOTHING * logs[:, SYMPTOMS.index("self_harm"), [NOT_DISCUSSED, PRESENT]].sum(-1)
    labels = [(example.severity, example.relevant, example.illness) for _, example in batch]
    known = torch.tensor([[label is not None for label in row] for row in labels])
    targets = torch.tensor([[float(label or 0) for label in row] for row in labels])
    grading = (heads[:, :1] - (targets[:, :1] - _SEVERITY_MEAN) / _SEVERITY_SCALE) ** 2
    tagging = nn.functional.binary_cross_entropy_with_logits(heads[:, 1:], targets[:, 1:], reduction="none")
    loss: Tensor = (naming + (torch.cat([grading, tagging], 1) * known) @ torch.tensor([2, 1, 0.5])).mean()
    return loss


def _allowed(example: Example, symptom: str) -> list[bool]:
    mark = example.marks.get(symptom)
    # An unsure mark on mood still shows that it came up. Self-harm often implies more than its labels say.
    implied = mark is None and example.self_harm and symptom in ("mood", "self_worth")
    allowed = _ALLOWED[UNKNOWN if implied or (mark == "?" and symptom != "mood") else mark]
    return [state in allowed for state in STATES]
