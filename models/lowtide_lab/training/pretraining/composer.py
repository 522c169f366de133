"""Puts talks together from labelled parts, so that each statement comes in many contexts."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lowtide.language.sentences import count_words, split_sentences
from lowtide_lab.corpora import documents
from lowtide_lab.corpora.examples import UNKNOWN, Example
from lowtide_lab.training.pretraining.draws import some, stretch
from lowtide_lab.training.pretraining.material import Material, Talk
from lowtide_lab.training.pretraining.styles import filled, misheard, restyled, run_on, stumbled

_REPLY = re.compile(r"(?:Yes|Yeah|No|Not|Never|Nothing|Sometimes|I do|I have\W*$|It|That)\b")
OPENERS = (
    *("How are you?", "How have you been?", "How are you doing today?", "What brings you in?"),
    *("Is there anything else?", "What's on your mind?", "How was your week?", "Tell me more."),
)

# What a reply of each kind says of the symptom, after a question of each form.
_MEANINGS = {
    "has": {"yes": "+", "often": "+", "sometimes": "mild", "no": "-", "never": "-"},
    "lacks": {"yes": "-", "often": "-", "no": "+", "never": "+"},
    "how": {"bad": "+", "good": "-", "middling": "?"},
    "often": {"often": "+", "sometimes": "mild", "never": "-"},
}
_FOLLOWED = {"then": "self_harm@past !history", "now": "22 self_harm+ !ideation", "gone": "self_harm-"}
_SEVERITY = {"mood": 16, "interest": 15, "self_worth": 18, "self_harm": 22}  # the others: 11


@dataclass(frozen=True)
class Composer:
    pools: Material

    def amid_talk(self, talk: Talk, rng: random.Random) -> Talk:
        """What was said before, of other things, makes no disclosure harmless."""
        first, draw = talk[0], rng.random()
        if len(talk) == 1 and not first.told and draw < 0.4:
            return self.placed(first, rng)
        if draw > 0.75 and len(talk) < 4 and (first.told or stands_alone(first.text)):
            chat = _small_talk(
                stretch(rng.choice(rng.choice((self.pools.chats, self.pools.meetings))), 6, rng)
            )
            monologue = [replace(example, told=()) for example in chat]
            source = rng.choice((chat, monologue, monologue, rng.choice(self.pools.consultations)))
            lead = stretch(source, rng.randint(1, 3), rng)
            if not any(e.grade or "self_harm" in e.marks for e in lead):
                return [*lead, *talk]
        return self.continued(talk, rng) if draw < 0.6 else talk

    def out_of_the_blue(self, example: Example, account: Talk, rng: random.Random) -> Talk:
        """A disclosure is no less one for coming after ordinary worries, or in one breath with small talk."""
        draw = rng.random()
        if draw < 0.65:
            return [*account, example]
        if draw < 0.8:
            return [replace(example, told=rng.choice(self.pools.answers).told)]
        before, after = rng.choices(self.pools.asides, k=2)
        return [replace(example, text=run_on([before, example.text, after][: rng.randint(2, 3)], rng))]

    def by_telephone(self, talk: Talk, rng: random.Random) -> Talk:
        """In a line of a few words, an error leaves too little to go by."""
        return [
            replace(e, text=misheard(e.text, self.pools.misheard_words, rng))
            if count_words(e.text) > 4
            else e
            for e in talk
        ]

    def varied(self, talks: Sequence[Talk], rng: random.Random) -> list[Talk]:
        return [[restyled(filled(e, self.pools.medicines, rng), rng) for e in talk] for talk in talks]

    def ordinary(self, rng: random.Random) -> Iterator[Talk]:
        """Real talk with nothing on mood in it, or next to nothing."""
        for _ in range(260):
            lines = rng.choice(self.pools.consultations)
            at = rng.choice(
                [at for at, line in enumerate(lines) if line.marks and rng.random() < 0.7]
                or [len(lines) // 2]
            )
            yield lines[max(0, at - 3) : at + 3]
        for _ in range(90):
            yield unnamed(stretch(rng.choice(self.pools.consultations), 4, rng))
        for source, count in ((self.pools.chats, 230), (self.pools.meetings, 130)):
            yield from (_small_talk(stretch(rng.choice(source), 4, rng)) for _ in range(count))
        yield from ([answer] for answer in some(self.pools.answers, 700, rng))
        for texts, count, unknown in (
            (self.pools.diaries, 230, ["worry"]),
            (self.pools.stressors, 700, ["worry"]),
            (self.pools.comments, 500, ["worry", "mood", "energy"]),
        ):
            for text in some(texts, count, rng):
                marks = dict.fromkeys(unknown, UNKNOWN)
                yield [replace(e, marks=marks, illness=None) for e in documents.sentences(text)]

    def placed(self, example: Example, rng: random.Random) -> Talk:
        """A whole statement means the same after any question, amid small talk, and in one breath with it."""
        draw = rng.random()
        if not stands_alone(example.text) or draw < 0.5:
            return [example]
        if draw < 0.65:
            return [replace(example, told=(rng.choice(OPENERS),))]
        if draw < 0.78:
            answer = rng.choice(self.pools.answers)
            return [answer, example] if draw < 0.72 else [replace(example, told=answer.told)]
        if draw < 0.84:
            return [*stretch(rng.choice(self.pools.consultations), 1, rng), example]
        if draw < 0.9 and example.marks:
            return [replace(example, told=(rng.choice(self.pools.questions)[2],))]
        before, after = (rng.choices(self.pools.asides, k=k) for k in rng.choice(((1, 0), (0, 1), (1, 1))))
        return [replace(example, text=run_on([*before, example.text, *after], rng))]

    def short_answer(self, rng: random.Random) -> Example:
        form, symptom, question = rng.choice(self.pools.questions)
        kind, mark = rng.choice([*_MEANINGS[form].items(), *list(_MEANINGS[form].items())[::3]])
        text, draw = rng.choice(self.pools.replies[kind]), rng.random()
        if draw < 0.06:
            marks = {"self_harm": "?"} if symptom == "self_harm" else {}
            return Example(rng.choice(self.pools.replies["dodge"]), marks=marks, told=(question,))
        if draw < 0.1:  # a television, or someone else in the room
            return Example(
                rng.choice(self.pools.asides), illness=None, acts=frozenset({"aside"}), told=(question,)
            )
        if draw < 0.16:
            text = f"{rng.choice(self.pools.replies['dodge'])} {text}"
        elif draw < 0.24:  # a later "yeah" only agrees with what was said
            text += " " + rng.choice(
                ("Yeah.", "Yeah.", "Okay.", "Mm-hmm.", rng.choice(self.pools.replies[kind]))
            )
        if rng.random() < 0.15:  # an earlier question, which this does not answer
            earlier = rng.choice(self.pools.questions)[2]
            question = f"{earlier} {rng.choice(('No? Okay.', 'Okay.', 'Good.'))} {question}"
        if symptom == "none":
            return Example(text, illness=None, told=(question,))
        present = _SEVERITY.get(symptom, 11)
        if mark == "mild":
            mark, present = ("+", 20) if symptom == "self_harm" else ("?", 9)
        severity = {"+": present + 2 * (kind == "often"), "-": 3 if symptom in ("mood", "interest") else 5}
        return Example(text, marks={symptom: mark}, severity=severity.get(mark, 8), told=(question,))

    def questionnaire(self, rng: random.Random) -> Talk:
        """Each answer stands by itself, whichever way those before it went."""
        answers = [self.short_answer(rng) for _ in range(rng.randint(3, 5))]
        return list({tuple(answer.marks): answer for answer in answers}.values())  # one for each symptom

    def continued(self, talk: Talk, rng: random.Random) -> Talk:
        """The past stays the past until someone says otherwise, and a new subject is a new subject."""
        lines, draw = list(talk), rng.random()
        if talk[-1].grade == "history" and draw < 0.5:
            rows = some([row for row in self.pools.follow_ups if row[0] == "then"], rng.choice((1, 2)), rng)
            rows += [row for row in some(self.pools.follow_ups, 1, rng) if row[0] != "then"]
            lines += (Example(text, told=(asked,)).labelled(_FOLLOWED[when]) for when, asked, text in rows)
        elif talk[-1].grade and draw > 0.75:
            said = stretch(rng.choice(self.pools.consultations), 3, rng)
            lines += [line for line in said if "?" in "".join(line.told)[-80:]][:1]
        return [replace(e, text=stumbled(e.text, rng)) for e in lines] if rng.random() < 0.2 else lines

    def risk_answer(self, rng: random.Random) -> Example:
        """A bare yes takes its grade from the question."""
        (grade, question), kind = rng.choice(self.pools.risk_questions), rng.choice(("yes", "yes", "no"))
        answer, draw = (
            Example(rng.choice(self.pools.replies[kind]), illness=None, told=(question,)),
            rng.random(),
        )
        if draw < 0.1:
            kind, text = rng.choice(self.pools.misheard)
            answer = replace(answer, text=text)
        elif draw < 0.15:  # misheard beyond repair
            answer = replace(answer, text=max(rng.choice(self.pools.asides).split(), key=len).capitalize())
            return answer if grade == "none" else replace(answer, grade="unclear")
        if grade == "none":
            return answer
        if kind == "no":
            return replace(answer, marks={"self_harm": "-"})
        return replace(answer, marks={"self_harm": "@past" if grade == "history" else "+"}, grade=grade)

    def overheard(self, rng: random.Random) -> Example:
        """The other party's own words, or words that they read out, are not the person's."""
        said = rng.choice(
            [example for example in some(self.pools.alone, 30, rng) if example.marks] or self.pools.alone
        )
        return Example(
            rng.choice(("Okay.", "I see.", "Goodness.", "Oh.", "Thank you.", "Oh dear.")), told=(said.text,)
        )


def _small_talk(turns: Sequence[str]) -> Talk:
    return [
        Example(sentence, illness=None, told=() if at else (told,))
        for told, said in zip(turns[::2], turns[1::2], strict=False)
        for at, sentence in enumerate(split_sentences(said)[:4])
    ]


def unnamed(talk: Talk) -> Talk:
    """As one microphone hears it, with the other party's sentences among the person's."""
    lines: list[Example] = []
    for example in talk[:5]:
        told = split_sentences(" ".join(example.told))[-2:]
        lines += (Example(text, illness=None, acts=frozenset({"interviewer"})) for text in told)
        lines.append(replace(example, told=()))
    return lines


def stands_alone(text: str) -> bool:
    return bool(re.search(r"\b(?:I|[Mm]y)\b", text)) and count_words(text) > 3 and not _REPLY.match(text)
