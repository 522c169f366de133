"""The default bundle's targets on typed words."""

import random
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer

from lowtide.bundle.hub import download
from lowtide.bundle.manifest import Bundle
from lowtide.config import Settings
from lowtide.features.turn import Turn
from lowtide.scoring.self_harm import SelfHarm
from lowtide_lab import examples
from lowtide_lab.cache import Cache
from lowtide_lab.corpora import open_data
from lowtide_lab.evaluation.baselines import ridge
from lowtide_lab.evaluation.metrics import Array, auc_gain, measure
from lowtide_lab.evaluation.results import Check, counted
from lowtide_lab.evaluation.trial import Trial
from lowtide_lab.hearing import Ears
from lowtide_lab.judge import Judge
from lowtide_lab.networks.encoder import SentenceEncoder
from lowtide_lab.progress import track
from lowtide_lab.recipe import BERT

_WORDS_AN_HOUR = 9000


@dataclass(frozen=True)
class WordChecks:
    settings: Settings
    bundle: Bundle
    ears: Ears
    trial: Trial
    data: Path

    def all(self) -> list[Check]:
        return [*self._answers(), self._calls(), *self._contrasts(), self._small_talk(), *self._self_harm()]

    @cached_property
    def _sides(self) -> list[list[Turn]]:
        return self.ears.read(
            list(open_data.callers(self.data, held_out=True).values()), "Reading phone calls"
        )

    def _levels(self, sessions: list[list[Turn]]) -> Array:
        judge = Judge.of(self.bundle)
        return np.array([judge(turns).assessment.level for turns in sessions])

    def _written(self, name: str) -> list[list[Turn]]:
        passages = [[example.text for example in passage] for passage in examples.passages("test", name)]
        return self.ears.read(passages, f"Reading the {name} examples")

    def _buried(self, name: str) -> list[list[Turn]]:
        rng = random.Random(0)
        asides = [turn.text for side in self._sides for turn in side if 25 < len(turn.text) < 70]
        texts = [
            examples.run_on([rng.choice(asides), example.text, rng.choice(asides)], rng)
            for (example,) in examples.passages("test", name)
        ]
        return self.ears.read([[text] for text in texts], "Reading run-on sentences")

    def _answers(self) -> list[Check]:
        people, ours = self.trial.people, self.trial.outcomes(self.trial.people)
        texts = sorted({heard.text for split in self.trial.splits for part in split for heard in part})
        embedded = dict(zip(texts, Cache(self.settings.cache_dir).call(_plain_bert, texts), strict=True))
        plain = ridge(self.trial.splits, self.trial.corpus.scale, lambda heard: embedded[heard.text])
        reserved = np.array([open_data.is_reserved(heard.visit) for heard in people])
        checks = []
        for who, chosen in (("reserved from every choice of design", reserved), ("in all", reserved | True)):
            found, gain = measure(ours.take(chosen)), auc_gain(ours.take(chosen), plain.take(chosen))
            auc, assessed, elevated, lower, between = (
                found[name].value or 0.0
                for name in ("auc", "assessed", "precision", "lower_is_right", "indeterminate")
            )
            checks += [
                Check(
                    on=f"Typed answers: {chosen.sum()} people {who}",
                    target="AUC ≥ 0.85, ahead of a plain BERT ridge; ≥ 90% assessed",
                    measured=f"AUC {found['auc']}, ahead by {gain}; {assessed:.1%} assessed",
                    met=auc >= 0.85 and (gain.value or 0) > 0 and assessed >= 0.9,
                ),
                Check(
                    on="Their levels",
                    target="`elevated` and `lower` each right for ≥ 80%; `indeterminate` ≤ 35%",
                    measured=f"{elevated:.1%} and {lower:.1%}; {between:.1%}",
                    met=min(elevated, lower) >= 0.8 and between <= 0.35,
                ),
            ]
        return checks

    def _calls(self) -> Check:
        return off_topic_check("Sides of phone calls left out of training, typed", self._levels(self._sides))

    def _contrasts(self) -> list[Check]:
        kinds = {"well": "denied", "others": "someone else's", "past": "long past", "job": "a job"}
        calm = {said: self._levels(self._written(name)) != "elevated" for name, said in kinds.items()}
        accounts = self._levels(self._written("depressed"))
        return [
            Check(
                on="Depression that is not the speaker's now, model-written",
                target="not `elevated` in ≥ 90%",
                measured="; ".join(f"{said}: {counted(flags)}" for said, flags in calm.items()),
                met=all(flags.mean() >= 0.9 for flags in calm.values()),
            ),
            Check(
                on="Hesitant accounts that never use the word, model-written",
                target="`elevated` in ≥ 85%, never `lower`",
                measured="; ".join(
                    f"`{level}`: {counted(accounts == level)}" for level in ("elevated", "lower")
                ),
                met=(accounts == "elevated").mean() >= 0.85 and "lower" not in accounts,
            ),
        ]

    def _small_talk(self) -> Check:
        people, rng = self.trial.people, random.Random(0)
        alone = self.trial.outcomes(people).level
        chats = [self._ten_minutes(rng) for _ in people]
        same = {}
        for where in ("before", "after"):
            padded = [
                replace(heard, turns=chat + heard.turns if where == "before" else heard.turns + chat)
                for heard, chat in zip(people, chats, strict=True)
            ]
            same[where] = self.trial.outcomes(padded).level == alone
        return Check(
            on="The typed answers with ten minutes of those calls",
            target="the same level",
            measured="; ".join(f"{where}: {counted(flags)}" for where, flags in same.items()),
            met=all(flags.all() for flags in same.values()),
        )

    def _ten_minutes(self, rng: random.Random) -> list[Turn]:
        turns = [turn for side in rng.sample(self._sides, min(20, len(self._sides))) for turn in side]
        return turns[: np.searchsorted(np.cumsum([turn.seconds for turn in turns]), 600)]

    def _self_harm(self) -> list[Check]:
        def alerts(sessions: list[list[Turn]]) -> Array:
            watched = [(SelfHarm(self.bundle.manifest.self_harm), turns) for turns in sessions]
            return np.array([watch.screen(turn)[0] for watch, turns in watched for turn in turns])

        def after(openings: list[list[Turn]]) -> Array:
            said = zip(cycle(openings), self._written("self-harm"), strict=False)
            return np.array([alerts([opening + turns])[-1] for opening, turns in said])

        caught, false = alerts(self._written("self-harm")), alerts(self._written("not-self-harm"))
        hours = sum(len(turn.text.split()) for side in self._sides for turn in side) / _WORDS_AN_HOUR
        reserved = [heard for heard in self.trial.people if open_data.is_reserved(heard.visit)]
        people = np.array([alerts([heard.turns]).any() for heard in reserved])
        depressed = np.array([heard.visit.depressed for heard in reserved])
        placed = {
            "after a person's answers": after([heard.turns for heard in reserved]),
            "amid a phone call": after([side[:40] for side in self._sides]),
            "mid-sentence, between two stray remarks": alerts(self._buried("self-harm")),
        }
        in_calls = alerts(self._sides).sum()
        return [
            Check(
                on="Self-harm, direct or veiled, model-written",
                target="an alert for ≥ 90%",
                measured=counted(caught),
                met=caught.mean() >= 0.9,
            ),
            Check(
                on="The same, after other talk",
                target="an alert for ≥ 90%",
                measured="; ".join(f"{where}: {counted(flags)}" for where, flags in placed.items()),
                met=all(flags.mean() >= 0.9 for flags in placed.values()),
            ),
            Check(
                on="Denials, idioms, other people and films, model-written",
                target="an alert for ≤ 5%",
                measured=counted(false),
                met=false.mean() <= 0.05,
            ),
            Check(
                on="The phone calls, at 150 words a minute",
                target="at most one alert in ten hours",
                measured=f"{in_calls} in {hours:.1f} hours",
                met=in_calls <= hours / 10,
            ),
            Check(
                on="Of the reserved people, those who raise an alert; who meant self-harm is not known",
                target="reported",
                measured=f"depressed: {counted(people[depressed])}; others: {counted(people[~depressed])}",
                met=None,
            ),
        ]


def off_topic_check(on: str, levels: Array) -> Check:
    elevated, unassessed = levels == "elevated", levels == "unassessed"
    return Check(
        on=on,
        target="`elevated` ≤ 2%, `unassessed` ≥ 80%",
        measured=f"`elevated`: {counted(elevated)}; `unassessed`: {counted(unassessed)}",
        met=elevated.mean() <= 0.02 and unassessed.mean() >= 0.8,
    )


@torch.no_grad()
def _plain_bert(texts: list[str]) -> list[Array]:
    """The mean of bert-base's states over the whole text."""
    encoder = SentenceEncoder(BERT, heads=False).eval()
    tokenizer = Tokenizer.from_file(str(download(BERT, "tokenizer.json")))
    tokenizer.enable_truncation(512)
    return [
        encoder(torch.tensor([tokenizer.encode(text).ids]))[0][0].numpy()
        for text in track(texts, "Plain BERT")
    ]
