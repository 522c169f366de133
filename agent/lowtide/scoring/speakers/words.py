"""An interviewer in the same stream as the person, told by the words. English only.

Two logistic regressions over word n-grams read each sentence: is it an interviewer's, and is it the start
of a reply? The lab's `pretraining.roles` fits them.
"""

import json
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import Generic, Literal, TypeVar

from lowtide.bundle.manifest import sigmoid
from lowtide.transcripts.sentences import split_sentences

WEIGHTS = Path(__file__).with_name("roles.json")

_ASKS_FROM, _SURELY_ASKS = 0.5, 0.9
_REMEMBERED = 40  # sentences
_EVIDENCE = 1.4  # two or three questions with their replies
_PLAIN_REPLY = 0.75  # for "Yes, I..." in any words: the regression knows only those of bodily illness

_YES_I = re.compile(r"(?:yes|no),? i\b")
_TOKEN = re.compile(r"[a-z]+|\?")
_FILLER = re.compile(r"u+[hm]+|erm?")
_LEAD = r"(?:(?:and|so|now|but|ok|okay|right|well|um|uh)\W+)*"
_QUESTION = re.compile(
    rf"\?\W*$|(?:^|, ){_LEAD}(?:(?:how|what|when|where|why)(?: \w+)? )?"
    r"(?:(?:have|had|do|did|are|were|would|can|could) you|(?:is|has|was|does|'s) your|tell me|any thoughts)\b"
)
_RUN_IN_REPLY = re.compile(r",? (?=(?:yes|yeah|yep|no)\.$)")
_ACKNOWLEDGES = re.compile(r"(?:(?:ok|okay|right|alright|all right|i see|and|so|now|thank you|thanks)\b\W*)+")
_ADDRESSES = re.compile(
    r"\b(?:have|had|do|did|are|were|would|will|can|could)(?:n't)? you\b"
    r"|\b(?:is|are|has|was|does|how's|about) your\b"
    rf"|^{_LEAD}(?:(?:of|about|or|to|ever|been|any|ha[sd]|have|thought|tell me)\b.*\byou"
    r"|you(?:'\w+)? (?!know)|any (?:\w+ )?(?:thoughts? (?:of|about|that)|history|suicidal|self.harm)\b)"
)
_RISK = re.compile(
    rf"{_LEAD}(?:have|do|did|are|were) you\b.*\b(?:suicid|kill|die\b|dead|dying|overdos|harm|hurt|end)"
)
_FIRST_PERSON = re.compile(r"\b(?:i|im|ive|me|my|mine|myself)\b")
# The first person as an interviewer uses it.
_COURTESY = re.compile(
    r"\b(?:(?:tell|telling|told|let|remind|show|give|help|talk|walk) me"
    r"(?= (?:about|if|whether|more|a|through|ask|understand|what|have|do|are"
    r"|how (?:you|your|long|often))\b|,)"
    r"|(?:describe|explain) (?:\w+ ){1,3}(?:to|for) me|i see|i'm sorry|i understand"
    r"|i(?:'d|'m)? (?:(?:just|also|do|have|need|want|wanted|would|like|going|to|must|always) )*"
    r"(?:ask|check|wonder)(?:ing|ed)?)\b"
)
# "You" for anyone, and a request for advice: both may be the person's own plan.
_ANYONE = re.compile(
    r"\b(?:(?:how|where) (?:do|can|could|would|should) you(?! (?:feel|sleep|cope|describe|rate|say)\b)"
    r"|(?:can|could|will|would) you (?:\w+ )?(?:die|overdose|od|kill|survive|feel|help|please|recommend|get)"
    r"|do you (?:know|need|have to|die|ever just|just)|any of you|you too|ways? to|how to"
    r"|(?:if|when|before|after|until) you(?:'re| are)? "
    r"(?:\w+ )?(?:die|dead|jump|hang|drown|overdose|kill|cut|swallow|take|want|can't))\b"
)
_NO_INTERVIEWER = re.compile(r'"\w|\b(?:(?:anyone|anybody) (?:else|here|ever)|you guys|(?:about|and) you\?)')
_REPORTS = re.compile(r'"|\b(?:asks?|asked|asking|says?|said|goes|questions?)\b')

Moment = TypeVar("Moment")
# A "doubtful" question is context like an interviewer's, but is still screened for self-harm.
Role = Literal["person", "interviewer", "doubtful"]


def ngrams(sentence: str) -> set[str]:
    words = ["^", *(word for word in _TOKEN.findall(sentence.lower()) if not _FILLER.fullmatch(word)), "$"]
    return {*words, *map(" ".join, pairwise(words)), " ".join(words[:3]), " ".join(words[:4])}


@cache
def _weights() -> dict[str, list[float]]:
    weights: dict[str, list[float]] = json.loads(WEIGHTS.read_bytes())
    return weights


@dataclass(frozen=True)
class Attributed:
    """A sentence, and what the two regressions make of it."""

    text: str
    asks: float
    replies: float

    @cached_property
    def role(self) -> Role:
        words = self.text.lower()
        if _NO_INTERVIEWER.search(words) or not _QUESTION.search(words):
            return "person"
        own = _FIRST_PERSON.search(_COURTESY.sub("", words))
        if not own and _ADDRESSES.search(words) and not _ANYONE.search(words):
            return "interviewer" if self.asks >= _ASKS_FROM or _RISK.match(words) else "person"
        return "doubtful" if self.asks >= (_SURELY_ASKS if own else _ASKS_FROM) else "person"


def attribute(text: str) -> list[Attributed]:
    read = []
    for sentence in split_sentences(text):
        for piece in _RUN_IN_REPLY.split(sentence) if _QUESTION.search(sentence.lower()) else [sentence]:
            rows = [_weights().get(gram, (0, 0)) for gram in ngrams(piece)]
            asks, replies = (sigmoid(sum(column)) for column in zip(*rows, strict=True))
            read.append(Attributed(piece, asks, replies))
    return read


def split_roles(sentences: Sequence[Attributed]) -> list[tuple[Role, list[Attributed]]]:
    """A turn in parts, by who said them."""
    roles = [sentence.role for sentence in sentences]
    for at in reversed(range(len(roles) - 1)):  # the "Okay." before a question answers nothing
        if roles[at + 1] != "person" and _ACKNOWLEDGES.fullmatch(sentences[at].text.lower()):
            roles[at] = "interviewer"
    groups = groupby(zip(roles, sentences, strict=True), lambda pair: pair[0])
    return [(role, [sentence for _, sentence in group]) for role, group in groups]


class Exchanges(Generic[Moment]):
    """Counts an interviewer's questions that get a reply. One person seldom says both."""

    def __init__(self) -> None:
        self._found: deque[tuple[int, float, Moment]] = deque()
        self._open: tuple[int, float, Moment] | None = None  # a question that waits for its reply
        self._count, self._reporting = 0, False

    @property
    def evidence(self) -> float:
        return sum(weight for _, weight, _ in self._found)

    def add(self, sentences: Sequence[Attributed], moment: Moment) -> Moment | None:
        """Once there are two people, return the moment of the first question."""
        for sentence in sentences:
            self._count += 1
            while self._found and self._found[0][0] < self._count - _REMEMBERED:
                self._found.popleft()
            if sentence.role != "person":
                _, asks, since = self._open or (0, 0.0, moment)
                self._open = None if self._reporting else (self._count, max(asks, sentence.asks), since)
                continue
            words = sentence.text.lower()
            self._reporting = bool(_REPORTS.search(words)) and sentence.asks < _ASKS_FROM
            if self._open and not self._reporting:
                replies = max(sentence.replies, _PLAIN_REPLY * bool(_YES_I.match(words)))
                self._found.append((self._count, self._open[1] * replies, self._open[2]))
            self._open = None
            if self.evidence >= _EVIDENCE:
                return self._found[0][2]
        return None
