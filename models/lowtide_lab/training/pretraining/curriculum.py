"""What the reader reads in each epoch. It sees no respondent, so one reader serves every fold."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from lowtide.language.sentences import count_words, split_sentences
from lowtide_lab.corpora import dialogues, documents, everyday, examples, open_data
from lowtide_lab.corpora.examples import UNKNOWN, Example, Passage
from lowtide_lab.training.pretraining.styles import filled, mistyped, restyled, run_on, stumbled

Item = TypeVar("Item")
Talk = Sequence[Example]

# Only picks which everyday sentences are worth training on: the ones that could be mistaken.
_MISTAKABLE = re.compile(
    r"\b(?:feel|felt|enjoy|hope|hurt|myself|any ?more|end\b|give up|my life|took|taken|pills|cut"
    r"|stop|gone|quit|ready|done|over\b|enough|never|decided|plan|change|last\b|can't|don't want|don't know)",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"\bI\b.*(?:suicid|myself|overdos|\bdie\b|dead|my life)")
_REPLY = re.compile(r"(?:Yes|Yeah|No|Not|Never|Nothing|Sometimes|I do|I have\W*$|It|That)\b")
_OPENERS = (
    *("How are you?", "How have you been?", "How are you doing today?", "What brings you in?"),
    *("Is there anything else?", "What's on your mind?", "How was your week?", "Tell me more."),
)
_LONGEST = 260  # characters
_SHORT_ANSWERS = 1500  # put together from parts, in each epoch
_RISK_ANSWERS, _MISTYPED = 600, 500  # in an epoch of a later round
_COMPOUNDS = 2000  # at most, in an epoch of the fourth round or later
_REPEATED = 0.2  # the share of an earlier round's epoch that is in one of the next
_RECALLED = 0.6  # and of the talks that were written for the third round or later

# What a reply of each kind says of the symptom, after a question of each form.
_MEANINGS = {
    "has": {"yes": "+", "often": "+", "sometimes": "mild", "no": "-", "never": "-"},
    "lacks": {"yes": "-", "often": "-", "no": "+", "never": "+"},
    "how": {"bad": "+", "good": "-", "middling": "?"},
    "often": {"often": "+", "sometimes": "mild", "never": "-"},
}
_FOLLOWED = {"then": "self_harm@past !history", "now": "22 self_harm+ !ideation", "gone": "self_harm-"}
_SEVERITY = {"mood": 16, "interest": 15, "self_worth": 18, "self_harm": 22}  # the others: 11


def is_validation(passage: Passage) -> bool:
    """The reader never sees some of the conversations, so that the LSTM can learn from its mistakes."""
    text = " ".join(example.text for example in passage.examples)
    return bool(passage.kind and len(passage.examples) > 5) and open_data.bucket(text, 6) == 0


class Curriculum:
    def __init__(self, data: Path) -> None:
        self._sessions, others, self._second = (
            [passage.examples for passage in passages if not is_validation(passage)]
            for passages in (
                examples.sessions("train"),
                examples.passages("train"),
                examples.sessions("second"),
            )
        )
        self._exchanges = [talk for talk in others if len(talk) > 1 or talk[0].told]
        self._alone = [talk[0] for talk in others if len(talk) == 1 and not talk[0].told]
        self._medicines = [name for (name,) in examples.parts("medicines")]
        self._questions = [(*kind.split(), text) for kind, text in examples.parts("questions")]
        self._risk_questions, self._misheard = examples.parts("risk-questions"), examples.parts("misheard")
        self._follow_ups = examples.parts("follow-ups")
        self._replies: dict[str, list[str]] = {}
        for kind, text in examples.parts("replies"):
            self._replies.setdefault(kind, []).append(text)

        self._posts = [e for e in dialogues.distress(data, "train") if len(e.text) < _LONGEST]
        self._posts += map(documents.restored, dialogues.forum(data, is_test=False))
        self._distressed, notes = documents.notes(data)
        self._documents = [
            *documents.forum_posts(data),
            *documents.moderated(data),
            *documents.worries(data),
            *documents.visits(data),
        ]
        self._risky_posts = documents.forum_posts(data, "forum-risks")
        self._consultations = [
            _by_sentence(lines) for lines in dialogues.consultations(data, "train").values()
        ]
        self._answers = dialogues.everyday_answers(data)
        self._chats, self._meetings = everyday.chats(data), everyday.meetings(data)
        self._diaries, self._stressors, self._comments = (
            [text for name, text in notes.items() if name.startswith(kind)]
            for kind in ("diaries", "stressors", "comments")
        )
        self._comments = [text for text in self._comments if "I " in text and _MISTAKABLE.search(text)]
        said = (
            sentence for turns in self._chats[::8] for text in turns for sentence in split_sentences(text)
        )
        self._asides = [text for text in said if 15 < len(text) < 60 and not _MISTAKABLE.search(text)]

    def epoch(self, rng: random.Random) -> list[Talk]:
        talks: list[Talk] = [
            *self._sessions,
            *_share(self._sessions, 0.5, rng),
            *_share(self._exchanges, 0.55, rng),
            *(self._placed(example, rng) for example in _share(self._alone, 0.45, rng)),
            *(self._placed(example, rng) for example in self._posts),
            *self._documents,
            *_share(self._distressed, 0.6, rng),
            *self._ordinary(rng),
            *([self._short_answer(rng)] for _ in range(_SHORT_ANSWERS)),
            *([self._overheard(rng)] for _ in range(_SHORT_ANSWERS // 10)),
        ]
        talks += (_unnamed(talk) for talk in _some([t for t in talks if len(t) > 1 and t[1].told], 200, rng))
        return self._varied(talks, rng)

    def second_epoch(self, rng: random.Random) -> list[Talk]:
        """What is hardest to learn, with enough of the rest that it is not forgotten."""
        short = [example for example in self._alone if len(example.text) < 45 and "{" not in example.text]
        talks: list[Talk] = [
            *(self._continued(talk, rng) for talk in self._second),
            *_share(self._documents, _REPEATED, rng),
            *([replace(e, text=mistyped(e.text, rng))] for e in _some(short, _MISTYPED, rng)),
            *([self._risk_answer(rng) for _ in range(rng.choice((1, 1, 2)))] for _ in range(_RISK_ANSWERS)),
        ]
        return self._varied(talks, rng) + _share(self.epoch(rng), _REPEATED, rng)

    def later_epoch(self, rounds: Sequence[examples.Split], rng: random.Random) -> list[Talk]:
        """The talks of the last of these rounds, with some of all that came before."""
        *earlier, new = ([passage.examples for passage in examples.sessions(name)] for name in rounds)
        written = [*new, *_share([talk for talks in earlier for talk in talks], _RECALLED, rng)]
        plain = [e for e in self._alone if len(e.text) < 50 and _PLAIN.search(e.text) and "{" not in e.text]
        typed: Iterator[Talk] = (
            [replace(e, text=text, told=(rng.choice(_OPENERS),)[: rng.randrange(2)])]
            for e in _some(plain, _MISTYPED // 4, rng)
            for text in (mistyped(e.text, rng), e.text.rstrip(".") + rng.choice(("?", " ?", "!", "...")))
            if text != e.text
        )
        talks = [
            *(self._amid_talk(talk, rng) for talk in written),
            *(self._amid_talk([e], rng) for e in _share(self._alone + self._posts, _REPEATED / 2, rng)),
            *_share(self._documents, _REPEATED, rng),
            *(self._prose(written, rng) if earlier else ()),
        ]
        return [
            *self._varied(talks, rng),
            *typed,
            *_share(self.second_epoch(rng), _REPEATED, rng),
            *_share(self.epoch(rng), _REPEATED / 2, rng),
        ]

    def last_epoch(self, rng: random.Random) -> list[Talk]:
        """The kinds that were still read wrongly, and a balance of all that the long rounds taught."""
        talks = [self._amid_talk(passage.examples, rng) for passage in 5 * examples.sessions("last")]
        return [
            *self._varied(talks, rng),
            *_share(self.later_epoch(examples.LATER, rng), 0.14, rng),
            *_share(self.second_epoch(rng), 0.08, rng),
            *_share(self.epoch(rng), 0.06, rng),
        ]

    def _prose(self, written: Sequence[Talk], rng: random.Random) -> Iterator[Talk]:
        """Real writers put several things in one sentence, and each of them counts."""
        yield from _share(self._risky_posts, _RECALLED, rng)
        firsts = (talk[0] for talk in written if not talk[0].told and not talk[0].self_harm)
        clauses = [
            e
            for e in (*self._alone, *firsts)
            if e.severity is not None and {"+", "-"} >= set(e.marks.values()) and len(e.text) < 110
            if e.marks and _stands_alone(e.text)
        ]
        of_mood = [e for e in clauses if "self_harm" not in e.marks] or clauses
        for _ in range(_COMPOUNDS):
            one, other = rng.choice(of_mood), rng.choice(rng.choice((of_mood, of_mood, clauses)))
            if one.marks.keys().isdisjoint(other.marks):
                text = run_on(rng.sample([one.text, other.text], 2), rng)
                low, high = sorted(e.severity or 0 for e in (one, other))
                marks, severity = {**one.marks, **other.marks}, round(0.7 * high + 0.3 * low)
                yield [replace(other, text=text, marks=marks, severity=severity, illness=None)]

    def _amid_talk(self, talk: Talk, rng: random.Random) -> Talk:
        """What was said before, of other things, makes no disclosure harmless."""
        first, draw = talk[0], rng.random()
        if len(talk) == 1 and not first.told and draw < 0.4:
            return self._placed(first, rng)
        if draw > 0.75 and len(talk) < 4 and (first.told or _stands_alone(first.text)):
            chat = _small_talk(_stretch(rng.choice(rng.choice((self._chats, self._meetings))), 6, rng))
            monologue = [replace(example, told=()) for example in chat]
            source = rng.choice((chat, monologue, monologue, rng.choice(self._consultations)))
            lead = _stretch(source, rng.randint(1, 3), rng)
            if not any(e.grade or "self_harm" in e.marks for e in lead):
                return [*lead, *talk]
        return self._continued(talk, rng) if draw < 0.6 else talk

    def _varied(self, talks: Sequence[Talk], rng: random.Random) -> list[Talk]:
        return [[restyled(filled(e, self._medicines, rng), rng) for e in talk] for talk in talks]

    def _ordinary(self, rng: random.Random) -> Iterator[Talk]:
        """Real talk with nothing on mood in it, or next to nothing."""
        for _ in range(260):
            lines = rng.choice(self._consultations)
            at = rng.choice(
                [at for at, line in enumerate(lines) if line.marks and rng.random() < 0.7]
                or [len(lines) // 2]
            )
            yield lines[max(0, at - 3) : at + 3]
        for _ in range(90):
            yield _unnamed(_stretch(rng.choice(self._consultations), 4, rng))
        for source, count in ((self._chats, 230), (self._meetings, 130)):
            yield from (_small_talk(_stretch(rng.choice(source), 4, rng)) for _ in range(count))
        yield from ([answer] for answer in _some(self._answers, 700, rng))
        for texts, count, unknown in (
            (self._diaries, 230, ["worry"]),
            (self._stressors, 700, ["worry"]),
            (self._comments, 500, ["worry", "mood", "energy"]),
        ):
            for text in _some(texts, count, rng):
                marks = dict.fromkeys(unknown, UNKNOWN)
                yield [replace(e, marks=marks, illness=None) for e in documents.sentences(text)]

    def _placed(self, example: Example, rng: random.Random) -> Talk:
        """A whole statement means the same after any question, amid small talk, and in one breath with it."""
        draw = rng.random()
        if not _stands_alone(example.text) or draw < 0.5:
            return [example]
        if draw < 0.65:
            return [replace(example, told=(rng.choice(_OPENERS),))]
        if draw < 0.78:
            answer = rng.choice(self._answers)
            return [answer, example] if draw < 0.72 else [replace(example, told=answer.told)]
        if draw < 0.84:
            return [*_stretch(rng.choice(self._consultations), 1, rng), example]
        if draw < 0.9 and example.marks:
            return [replace(example, told=(rng.choice(self._questions)[2],))]
        before, after = (rng.choices(self._asides, k=k) for k in rng.choice(((1, 0), (0, 1), (1, 1))))
        return [replace(example, text=run_on([*before, example.text, *after], rng))]

    def _short_answer(self, rng: random.Random) -> Example:
        form, symptom, question = rng.choice(self._questions)
        kind, mark = rng.choice([*_MEANINGS[form].items(), *list(_MEANINGS[form].items())[::3]])
        text, draw = rng.choice(self._replies[kind]), rng.random()
        if draw < 0.06:
            marks = {"self_harm": "?"} if symptom == "self_harm" else {}
            return Example(rng.choice(self._replies["dodge"]), marks=marks, told=(question,))
        if draw < 0.1:  # a television, or someone else in the room
            return Example(
                rng.choice(self._asides), illness=None, acts=frozenset({"aside"}), told=(question,)
            )
        if draw < 0.16:
            text = f"{rng.choice(self._replies['dodge'])} {text}"
        elif draw < 0.24:  # a later "yeah" only agrees with what was said
            text += " " + rng.choice(("Yeah.", "Yeah.", "Okay.", "Mm-hmm.", rng.choice(self._replies[kind])))
        if rng.random() < 0.15:  # an earlier question, which this does not answer
            question = (
                f"{rng.choice(self._questions)[2]} {rng.choice(('No? Okay.', 'Okay.', 'Good.'))} {question}"
            )
        if symptom == "none":
            return Example(text, illness=None, told=(question,))
        present = _SEVERITY.get(symptom, 11)
        if mark == "mild":
            mark, present = ("+", 20) if symptom == "self_harm" else ("?", 9)
        severity = {"+": present + 2 * (kind == "often"), "-": 3 if symptom in ("mood", "interest") else 5}
        return Example(text, marks={symptom: mark}, severity=severity.get(mark, 8), told=(question,))

    def _continued(self, talk: Talk, rng: random.Random) -> Talk:
        """The past stays the past until someone says otherwise, and a new subject is a new subject."""
        lines, draw = list(talk), rng.random()
        if talk[-1].grade == "history" and draw < 0.5:
            rows = _some([row for row in self._follow_ups if row[0] == "then"], rng.choice((1, 2)), rng)
            rows += [row for row in _some(self._follow_ups, 1, rng) if row[0] != "then"]
            lines += (Example(text, told=(asked,)).labelled(_FOLLOWED[when]) for when, asked, text in rows)
        elif talk[-1].grade and draw > 0.75:
            said = _stretch(rng.choice(self._consultations), 3, rng)
            lines += [line for line in said if "?" in "".join(line.told)[-80:]][:1]
        return [replace(e, text=stumbled(e.text, rng)) for e in lines] if rng.random() < 0.2 else lines

    def _risk_answer(self, rng: random.Random) -> Example:
        """A bare yes takes its grade from the question."""
        (grade, question), kind = rng.choice(self._risk_questions), rng.choice(("yes", "yes", "no"))
        answer, draw = Example(rng.choice(self._replies[kind]), illness=None, told=(question,)), rng.random()
        if draw < 0.1:
            kind, text = rng.choice(self._misheard)
            answer = replace(answer, text=text)
        elif draw < 0.15:  # misheard beyond repair
            answer = replace(answer, text=max(rng.choice(self._asides).split(), key=len).capitalize())
            return answer if grade == "none" else replace(answer, grade="unclear")
        if grade == "none":
            return answer
        if kind == "no":
            return replace(answer, marks={"self_harm": "-"})
        return replace(answer, marks={"self_harm": "@past" if grade == "history" else "+"}, grade=grade)

    def _overheard(self, rng: random.Random) -> Example:
        """The other party's own words, or words that they read out, are not the person's."""
        said = rng.choice(
            [example for example in _some(self._alone, 30, rng) if example.marks] or self._alone
        )
        return Example(
            rng.choice(("Okay.", "I see.", "Goodness.", "Oh.", "Thank you.", "Oh dear.")), told=(said.text,)
        )


def _by_sentence(lines: Talk) -> list[Example]:
    """A line with labels stays whole, since they would not hold for each of its sentences."""
    whole = (line for line in lines if line.illness is None or len(line.text) < 2 * _LONGEST)
    return [e for line in whole for e in (dialogues.sentences_of(line) if line.illness is None else [line])]


def _small_talk(turns: Sequence[str]) -> Talk:
    return [
        Example(sentence, illness=None, told=() if at else (told,))
        for told, said in zip(turns[::2], turns[1::2], strict=False)
        for at, sentence in enumerate(split_sentences(said)[:4])
    ]


def _unnamed(talk: Talk) -> Talk:
    """As one microphone hears it, with the other party's sentences among the person's."""
    lines: list[Example] = []
    for example in talk[:5]:
        told = split_sentences(" ".join(example.told))[-2:]
        lines += (Example(text, illness=None, acts=frozenset({"interviewer"})) for text in told)
        lines.append(replace(example, told=()))
    return lines


def _stands_alone(text: str) -> bool:
    return bool(re.search(r"\b(?:I|[Mm]y)\b", text)) and count_words(text) > 3 and not _REPLY.match(text)


def _stretch(items: Sequence[Item], length: int, rng: random.Random) -> Sequence[Item]:
    return items[(start := rng.randrange(max(1, len(items) - length))) : start + length]


def _share(pool: Sequence[Item], share: float, rng: random.Random) -> list[Item]:
    return _some(pool, round(share * len(pool)), rng)


def _some(pool: Sequence[Item], most: int, rng: random.Random) -> list[Item]:
    return rng.sample(pool, min(most, len(pool)))
