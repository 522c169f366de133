"""What the reader reads in an epoch of each round."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from lowtide_lab.corpora import examples
from lowtide_lab.training.pretraining.composer import OPENERS, Composer, stands_alone, unnamed
from lowtide_lab.training.pretraining.draws import share, some, stretch
from lowtide_lab.training.pretraining.material import Material, Talk
from lowtide_lab.training.pretraining.styles import cut_short, mistyped, run_on, run_together

_PLAIN = re.compile(r"\bI\b.*(?:suicid|myself|overdos|\bdie\b|dead|my life)")
_SHORT_ANSWERS = 1500  # put together from parts, in each epoch
_RISK_ANSWERS, _MISTYPED = 600, 500  # in an epoch of a later round
_COMPOUNDS = 2000  # at most, in an epoch of the fourth round or later
_UNEXPECTED, _MISHEARD = 2400, 1100  # disclosures, in an epoch of the sixth round
_QUESTIONNAIRES = 250  # in an epoch of the seventh round
_REPEATED = 0.2  # the share of an earlier round's epoch that is in one of the next
_RECALLED = 0.6  # and of the talks that were written for the third round or later


class Curriculum:
    def __init__(self, data: Path) -> None:
        self._pools = Material(data)
        self._compose = Composer(self._pools)
        self._talks = cache(_talks)

    def epoch(self, rng: random.Random) -> list[Talk]:
        talks: list[Talk] = [
            *self._pools.sessions,
            *share(self._pools.sessions, 0.5, rng),
            *share(self._pools.exchanges, 0.55, rng),
            *(self._compose.placed(example, rng) for example in share(self._pools.alone, 0.45, rng)),
            *(self._compose.placed(example, rng) for example in self._pools.posts),
            *self._pools.documents,
            *share(self._pools.distressed, 0.6, rng),
            *self._compose.ordinary(rng),
            *([self._compose.short_answer(rng)] for _ in range(_SHORT_ANSWERS)),
            *([self._compose.overheard(rng)] for _ in range(_SHORT_ANSWERS // 10)),
        ]
        talks += (unnamed(talk) for talk in some([t for t in talks if len(t) > 1 and t[1].told], 200, rng))
        return self._compose.varied(talks, rng)

    def second_epoch(self, rng: random.Random) -> list[Talk]:
        """What is hardest to learn, with enough of the rest that it is not forgotten."""
        short = [
            example for example in self._pools.alone if len(example.text) < 45 and "{" not in example.text
        ]
        talks: list[Talk] = [
            *(self._compose.continued(talk, rng) for talk in self._pools.second),
            *share(self._pools.documents, _REPEATED, rng),
            *([replace(e, text=mistyped(e.text, rng))] for e in some(short, _MISTYPED, rng)),
            *(
                [self._compose.risk_answer(rng) for _ in range(rng.choice((1, 1, 2)))]
                for _ in range(_RISK_ANSWERS)
            ),
        ]
        return self._compose.varied(talks, rng) + share(self.epoch(rng), _REPEATED, rng)

    def later_epoch(self, rounds: Sequence[examples.Split], rng: random.Random) -> list[Talk]:
        """The talks of the last of these rounds, with some of all that came before."""
        *earlier, new = map(self._talks, rounds)
        written = [*new, *share([talk for talks in earlier for talk in talks], _RECALLED, rng)]
        plain = [
            e for e in self._pools.alone if len(e.text) < 50 and _PLAIN.search(e.text) and "{" not in e.text
        ]
        typed: Iterator[Talk] = (
            [replace(e, text=text, told=(rng.choice(OPENERS),)[: rng.randrange(2)])]
            for e in some(plain, _MISTYPED // 4, rng)
            for text in (mistyped(e.text, rng), e.text.rstrip(".") + rng.choice(("?", " ?", "!", "...")))
            if text != e.text
        )
        talks = [
            *(self._compose.amid_talk(talk, rng) for talk in written),
            *(
                self._compose.amid_talk([e], rng)
                for e in share(self._pools.alone + self._pools.posts, _REPEATED / 2, rng)
            ),
            *share(self._pools.documents, _REPEATED, rng),
            *(self._prose(written, rng) if earlier else ()),
        ]
        return [
            *self._compose.varied(talks, rng),
            *typed,
            *share(self.second_epoch(rng), _REPEATED, rng),
            *share(self.epoch(rng), _REPEATED / 2, rng),
        ]

    def sixth_epoch(self, rng: random.Random) -> list[Talk]:
        """What is known already, where it is least expected and as a telephone gives it."""
        new, compose = self._talks("sixth"), self._compose
        written = [*new, *(talk for name in examples.LATER for talk in self._talks(name))]
        short = [talk for talk in written if len(talk) < 4]
        acts = [talk for talk in short if talk[-1].grade == "attempt"]
        heard = compose.varied([*some(acts, _MISHEARD, rng), *some(short, _MISHEARD, rng)], rng)
        talks = [*(compose.amid_talk(talk, rng) for talk in new), *self._unexpected(written, rng)]
        return [
            *compose.varied(talks, rng),
            *(compose.by_telephone(talk, rng) for talk in heard),
            *self._revision(rng),
        ]

    def seventh_epoch(self, rng: random.Random) -> list[Talk]:
        """Ordinary talk that could be mistaken, as recognisers cut it, and some of all that came before."""
        compose = self._compose
        talks = [
            *(compose.amid_talk(talk, rng) for talk in self._talks("seventh")),
            *(compose.placed(example, rng) for example in self._pools.mistaken),
            *share(list(compose.ordinary(rng)), 0.3, rng),
            *(compose.questionnaire(rng) for _ in range(_QUESTIONNAIRES)),
        ]
        cuts = rng.choices((run_together, cut_short, lambda talk, _: talk), (1, 1, 3), k=len(talks))
        return [
            *compose.varied([cut(talk, rng) for cut, talk in zip(cuts, talks, strict=True)], rng),
            *share(self.sixth_epoch(rng), 0.15, rng),
            *share(self._revision(rng), 0.45, rng),
        ]

    def last_epoch(self, rng: random.Random) -> list[Talk]:
        """Attempts that come out piecemeal, which so much ordinary talk has made easy to pass over."""
        talks = [self._compose.amid_talk(talk, rng) for talk in 2 * self._talks("last")]
        return [
            *self._compose.varied(talks, rng),
            *share(self.sixth_epoch(rng), 0.04, rng),
            *share(self.seventh_epoch(rng), 0.2, rng),
        ]

    def _revision(self, rng: random.Random) -> list[Talk]:
        return [
            *share(self.later_epoch(examples.LATER, rng), 0.2, rng),
            *share(self.second_epoch(rng), 0.12, rng),
            *share(self.epoch(rng), 0.12, rng),
        ]

    def _unexpected(self, written: Sequence[Talk], rng: random.Random) -> Iterator[Talk]:
        """Statements after someone's account of other things, and after the other party's own disclosure."""
        pools = self._pools
        said = [*pools.alone, *pools.posts, *(talk[0] for talk in written if len(talk) == 1)]
        said = [e for e in said if not e.told and stands_alone(e.text) and len(e.text) < 130]
        risky, others = ([e for e in said if e.self_harm == kind] for kind in (True, False))
        for example in (*some(risky, _UNEXPECTED, rng), *some(others, _UNEXPECTED * 2 // 3, rng)):
            account = stretch(rng.choice(rng.choice(pools.accounts)), rng.randint(1, 3), rng)
            yield self._compose.out_of_the_blue(example, account, rng)
        calm = [e for e in others if not e.grade and "self_harm" not in e.marks]
        for theirs, own in zip(some(risky, _UNEXPECTED // 6, rng), some(calm, len(calm), rng), strict=False):
            yield [replace(rng.choice((own, own, own, rng.choice(risky))), told=(theirs.text,))]

    def _prose(self, written: Sequence[Talk], rng: random.Random) -> Iterator[Talk]:
        """Real writers put several things in one sentence, and each of them counts."""
        yield from share(self._pools.risky_posts, _RECALLED, rng)
        firsts = (talk[0] for talk in written if not talk[0].told and not talk[0].self_harm)
        clauses = [
            e
            for e in (*self._pools.alone, *firsts)
            if e.severity is not None and {"+", "-"} >= set(e.marks.values()) and len(e.text) < 110
            if e.marks and stands_alone(e.text)
        ]
        of_mood = [e for e in clauses if "self_harm" not in e.marks] or clauses
        for _ in range(_COMPOUNDS):
            one, other = rng.choice(of_mood), rng.choice(rng.choice((of_mood, of_mood, clauses)))
            if one.marks.keys().isdisjoint(other.marks):
                text = run_on(rng.sample([one.text, other.text], 2), rng)
                low, high = sorted(e.severity or 0 for e in (one, other))
                marks, severity = {**one.marks, **other.marks}, round(0.7 * high + 0.3 * low)
                yield [replace(other, text=text, marks=marks, severity=severity, illness=None)]


def _talks(split: examples.Split) -> list[Talk]:
    return [passage.examples for passage in examples.sessions(split)]
