"""The same people with one modality taken away, in noise, or with words missing."""

import random
from dataclasses import replace

import numpy as np

from lowtide.features.text_encoder import Sentence
from lowtide_lab.evaluation.metrics import Outcomes
from lowtide_lab.evaluation.trial import Trial
from lowtide_lab.hearing import Ears, Heard
from lowtide_lab.inputs import Recorded
from lowtide_lab.judge import Judge

_MOST_SESSIONS = 100  # hearing them again takes as long as hearing them did


def modalities(trial: Trial) -> dict[str, Outcomes]:
    people = trial.people
    if not any(turn.voice for heard in people for turn in heard.turns):
        return {}

    def wordless(judge: Judge) -> Judge:
        read = [turn for heard in people for turn in judge.reread(heard.turns)]
        neutral = Sentence(np.mean([s.embedding for turn in read for s in turn.sentences], axis=0), 1.0)
        return replace(
            judge,
            reread=lambda turns: [
                replace(turn, sentences=(neutral,) * len(turn.sentences)) for turn in turns
            ],
        )

    voiceless = [
        replace(heard, turns=[replace(turn, voice=None) for turn in heard.turns]) for heard in people
    ]
    return {
        "words alone": trial.outcomes(voiceless),
        "voice alone": replace(trial, judges=list(map(wordless, trial.judges))).outcomes(people),
    }


def robustness(trial: Trial, ears: Ears) -> dict[str, Outcomes]:
    rng = random.Random(0)
    people = rng.sample(trial.people, min(_MOST_SESSIONS, len(trial.people)))
    found = {"as they are": trial.outcomes(people)}
    if any(heard.text for heard in people):
        for share in (0.2, 0.4):
            found[f"{share:.0%} of words dropped"] = trial.outcomes(_words_dropped(people, share, ears, rng))
    recorded = [(h.visit, h.visit.input) for h in people if isinstance(h.visit.input, Recorded)]
    for condition in ("10 dB SNR", "0 dB SNR") if recorded else ():
        noisy = [replace(visit, input=replace(sound, condition=condition)) for visit, sound in recorded]
        found[condition] = trial.outcomes(ears.hear_visits(noisy, f"Hearing them at {condition}"))
    return found


def _words_dropped(people: list[Heard], share: float, ears: Ears, rng: random.Random) -> list[Heard]:
    def thinned(text: str) -> str:
        spaced = text.isascii() or " " in text
        return (" " * spaced).join(
            word for word in (text.split() if spaced else text) if rng.random() >= share
        )

    texts = [[thinned(turn.text) for turn in heard.turns] for heard in people]
    return [
        replace(
            heard,
            turns=[
                replace(turn, text=new.text, sentences=new.sentences)
                for turn, new in zip(heard.turns, read, strict=True)
            ],
        )
        for heard, read in zip(
            people, ears.read(texts, f"Reading with {share:.0%} of words dropped"), strict=True
        )
    ]
