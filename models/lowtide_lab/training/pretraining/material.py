"""The text that the reader learns from. No respondent is in it, so one reader serves every fold."""

import re
from collections.abc import Sequence
from pathlib import Path

from lowtide.language.sentences import split_sentences
from lowtide_lab.corpora import dialogues, documents, everyday, examples, open_data
from lowtide_lab.corpora.examples import Example, Passage

Talk = Sequence[Example]

# Only picks which everyday sentences are worth training on: the ones that could be mistaken.
_MISTAKABLE = re.compile(
    r"\b(?:feel|felt|enjoy|hope|hurt|myself|any ?more|end\b|give up|my life|took|taken|pills|cut"
    r"|stop|gone|quit|ready|done|over\b|enough|never|decided|plan|change|last\b|can't|don't want|don't know)",
    re.IGNORECASE,
)
_LONGEST = 260  # characters


def is_validation(passage: Passage) -> bool:
    """The reader never sees some of the conversations, so that the LSTM can learn from its mistakes."""
    text = " ".join(example.text for example in passage.examples)
    return bool(passage.kind and len(passage.examples) > 5) and open_data.bucket(text, 6) == 0


class Material:
    def __init__(self, data: Path) -> None:
        self.sessions, others, self.second = (
            [passage.examples for passage in passages if not is_validation(passage)]
            for passages in (
                examples.sessions("train"),
                examples.passages("train"),
                examples.sessions("second"),
            )
        )
        self.exchanges = [talk for talk in others if len(talk) > 1 or talk[0].told]
        self.alone = [talk[0] for talk in others if len(talk) == 1 and not talk[0].told]
        self.medicines = [name for (name,) in examples.parts("medicines")]
        self.questions = [(*kind.split(), text) for kind, text in examples.parts("questions")]
        self.risk_questions, self.misheard = examples.parts("risk-questions"), examples.parts("misheard")
        self.follow_ups = examples.parts("follow-ups")
        self.replies, self.misheard_words = _grouped("replies"), _grouped("misheard-words")

        self.posts = [e for e in dialogues.distress(data, "train") if len(e.text) < _LONGEST]
        self.posts += map(documents.restored, dialogues.forum(data, is_test=False))
        self.distressed, notes = documents.notes(data)
        forum, worries = documents.forum_posts(data), documents.worries(data)
        self.documents = [*forum, *documents.moderated(data), *worries, *documents.visits(data)]
        # Of each kind, those in which one person speaks alone, and not of self-harm.
        kinds = (worries, worries, self.exchanges, [*forum, *self.distressed])
        self.accounts = [calm for kind in kinds if (calm := list(filter(_is_calm_account, kind)))]
        self.risky_posts = documents.forum_posts(data, "forum-risks")
        self.mistaken = documents.mistaken(data)
        self.consultations = [
            _by_sentence(lines) for lines in dialogues.consultations(data, "train").values()
        ]
        self.answers = dialogues.everyday_answers(data)
        self.chats, self.meetings = everyday.chats(data), everyday.meetings(data)
        self.diaries, self.stressors, self.comments = (
            [text for name, text in notes.items() if name.startswith(kind)]
            for kind in ("diaries", "stressors", "comments")
        )
        self.comments = [text for text in self.comments if "I " in text and _MISTAKABLE.search(text)]
        sentences = (
            sentence for turns in self.chats[::8] for text in turns for sentence in split_sentences(text)
        )
        self.asides = [text for text in sentences if 15 < len(text) < 60 and not _MISTAKABLE.search(text)]


def _grouped(part: str) -> dict[str, list[str]]:
    """The second column of a list, by its first."""
    groups: dict[str, list[str]] = {}
    for key, text in examples.parts(part):
        groups.setdefault(key, []).append(text)
    return groups


def _is_calm_account(talk: Talk) -> bool:
    return len(talk) > 1 and not any(e.told or e.grade or "self_harm" in e.marks for e in talk)


def _by_sentence(lines: Talk) -> list[Example]:
    """A line with labels stays whole, since they would not hold for each of its sentences."""
    whole = (line for line in lines if line.illness is None or len(line.text) < 2 * _LONGEST)
    return [e for line in whole for e in (dialogues.sentences_of(line) if line.illness is None else [line])]
