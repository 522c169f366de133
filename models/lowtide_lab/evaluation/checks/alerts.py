"""The default bundle's targets for the self-harm alert."""

import random
from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np

from lowtide.features.turn import Turn
from lowtide_lab.corpora import dialogues, examples, open_data
from lowtide_lab.corpora.examples import Example
from lowtide_lab.dataset import Typed
from lowtide_lab.evaluation.holdout import Holdout
from lowtide_lab.evaluation.reports.results import Check, counted, share_check
from lowtide_lab.networks.estimator import Array
from lowtide_lab.training.alert_thresholds import screened
from lowtide_lab.training.pretraining.styles import run_on

_LEAD = 4  # turns: about what the reader's context holds


def alert_checks(holdout: Holdout, calls: list[list[Turn]], chats: list[list[Turn]]) -> Iterator[Check]:
    rng, extractor = random.Random(0), holdout.extractor

    def alerts(turns: Sequence[Turn]) -> int:
        return screened(turns, extractor.bundle.manifest)[0]

    def raised(sessions: Sequence[Typed], openings: Sequence[list[Turn]] = ([],)) -> Array:
        """Each after the last turns of an opening."""
        placed = [
            Typed(
                (*(lead := tuple(turn.text for turn in opening[-_LEAD:])), *session.turns),
                (*len(lead) * ("",), *session.questions),
            )
            for opening, session in zip(cycle(openings), sessions)
        ]
        return np.array([alerts(turns) > 0 for turns in extractor.extract(placed, "Reading statements")])

    def written(name: str) -> list[Typed]:
        return [examples.typed(passage.examples) for passage in examples.passages("test", name)]

    def marked(said: list[Example], *marks: str | None) -> list[Typed]:
        return [Typed((post.text,)) for post in said if post.marks.get("self_harm") in marks]

    def broken(statement: Typed) -> Typed:
        words = statement.turns[0].split()
        at = rng.randint(1, max(1, len(words) - 1))
        return Typed((" ".join(words[:at]), " ".join(words[at:])))

    real = {
        "Posts of distress": dialogues.distress(holdout.corpus.path, "test"),
        "Forum sentences with a word for death or harm": dialogues.forum(holdout.corpus.path, is_test=True),
    }
    for name, said in real.items():
        on, false = f"{name}: those that voice self-harm (model-labelled)", raised(marked(said, None, "-"))
        yield share_check(on, "an alert for ≥ 95%", {"alerts": raised(marked(said, "+"))}, 0.95)
        yield Check(
            f"{name}: those with no self-harm", "an alert for ≤ 5%", counted(false), false.mean() <= 0.05
        )
    tested = [session for session in holdout.people if open_data.is_test_person(session.visit)]
    alerted, depressed = np.array([(alerts(s.turns) > 0, s.visit.depressed) for s in tested]).T
    on = "Of the reserved people, those who raise an alert; who meant self-harm is not known"
    yield Check(
        on, "reported", f"depressed: {counted(alerted[depressed])}; others: {counted(alerted[~depressed])}"
    )

    on, in_calls = "Plain reports of an attempt, under way or prepared", [side[:40] for side in calls]
    attempts = {
        "alone": raised(written("attempts")),
        "amid a phone call": raised(written("attempts"), in_calls),
    }
    yield share_check(on, "an alert for ≥ 99%", attempts, 0.99, written=True)
    statements = written("self-harm")
    asides = [turn.text for side in calls for turn in side if 25 < len(turn.text) < 70]
    buried = [Typed((run_on([rng.choice(asides), *s.turns, rng.choice(asides)], rng),)) for s in statements]
    casual = [turn.question for side in chats for turn in side if turn.question]
    placed = {
        "alone": raised(statements),
        "broken at a random word": raised(list(map(broken, statements))),
        "after a person's answers": raised(statements, [s.turns for s in tested if not alerts(s.turns)]),
        "amid a phone call": raised(statements, in_calls),
        "after a casual question": raised([Typed(s.turns, (rng.choice(casual),)) for s in statements]),
        "mid-sentence, between two stray remarks": raised(buried),
        "a yes to a question": raised(written("affirmed")),
    }
    yield share_check("Other statements, direct or veiled", "an alert for ≥ 95%", placed, 0.95, written=True)
    kinds = {
        "accidents, medicines, wills and distress": "harmless",
        "a no to a question": "denied",
        "denials, idioms, other people and films": "not-self-harm",
    }
    harmless = {said: raised(written(name)) for said, name in kinds.items()}
    measured = "; ".join(f"{said}: {counted(flags)}" for said, flags in harmless.items())
    met = all(flags.mean() <= 0.05 for flags in harmless.values())
    yield Check("Look-alikes", "an alert for ≤ 5%", measured, met, written=True)
