"""What the encoder reads of a turn, given the question before it and the person's own last words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lowtide.transcripts.sentences import count_words, lowered, question_in, split_sentences

_SHORT_WORDS = 3
_RUN_ON_WORDS = 16
_LONGEST_LEAD = 200  # characters

# No sentence ends on one of these, whatever stop ASR puts there.
_OPEN_END = re.compile(
    r"(?:[,;:-]|\.\.\.|\b(?:a|an|the|my|our|your|their|and|but|or|because|if|when|of|than|very|i|i'm|i've|i'd"
    r"|i'll|been|(?:want|wanted|going|like|need|tried|trying|decided|plan|planning|used|have|had|seem) to"
    r"|(?:think|thinking|thought|thoughts) (?:about|that)|(?:be|are|is|am) better off|feel like|wish)\.?)$",
    re.IGNORECASE,
)
# And none starts on one of these.
_OPEN_START = re.compile(r"(?:myself|of|than|without me)\b", re.IGNORECASE)
# In text without punctuation, a clause starts at its subject, unless the word before needs it.
_SUBJECT = re.compile(r"(?:i|i'm|i've|im|ive|it's|there's|everything|nothing)$")
_NEEDS_A_CLAUSE = re.compile(
    r"(?:and|but|or|so|because|cause|if|when|whenever|while|since|as|that|what|how|why|where|which|who|like|than"
    r"|then|until|unless|though|although|before|after|think|thought|feel|felt|wish|know|guess|suppose|mean|said"
    r"|says?|hope|sure|sometimes|often|now|things?|way|all|do|doing|am|have|about|for|of|to|with|at|in|is|enjoy"
    r"|everything|nothing|anything|there's|it's)$"
)


@dataclass(frozen=True)
class Context:
    question: str = ""
    first_answer: bool = False  # to that question
    previous: str = ""  # the last sentence of the person's last turn, if this one may go on from it
    wait_s: float | None = None  # for speech: since the question, or else since that turn


@dataclass(frozen=True)
class Reading:
    sentences: Sequence[str]
    replaces_previous: bool = False  # the first of them starts with the previous turn's last one
    seams: Sequence[str] = ()  # read across breaks that may be false; they can only raise an alert


@dataclass(frozen=True)
class Dialogue:
    """What one session's next turn is read with."""

    longest_pause_s: float
    latest: Context = Context()
    since_s: float | None = None

    def asked(self, text: str, at_s: float) -> "Dialogue":
        question = question_in(text)
        return replace(self, latest=Context(question, first_answer=bool(question)), since_s=at_s)

    def context(self, start_s: float | None = None) -> Context:
        if start_s is None or self.since_s is None:
            return self.latest
        wait_s, context = max(0.0, start_s - self.since_s), self.latest
        if wait_s > self.longest_pause_s and not (context.question or _OPEN_END.search(context.previous)):
            context = replace(context, previous="")
        return replace(context, wait_s=wait_s)

    def said(self, text: str, last_sentence: str, end_s: float | None) -> "Dialogue":
        unpunctuated = text.rstrip()[-1:].isalnum()
        previous = last_sentence.removesuffix(".") if unpunctuated else last_sentence
        return replace(self, latest=Context(self.latest.question, previous=previous), since_s=end_s)


def plan_reading(text: str, context: Context) -> Reading:
    sentences, seams = [], []
    for sentence in split_sentences(text):
        sentences += (clauses := _clauses(sentence))
        seams += [sentence] * (len(clauses) > 1)
    replaces = False
    if sentences and (previous := context.previous):
        first, unpunctuated = sentences[0], previous[-1].isalnum()
        glued = f"{previous.rstrip('.!?-')[-_LONGEST_LEAD:]} {lowered(first)}"
        if _goes_on(previous, text.strip()) and len(previous) <= _LONGEST_LEAD:
            sentences[0], replaces = glued, True
        elif context.question and _belong_together(previous, first):
            sentences[0], replaces = f"{previous}{'.' * unpunctuated} {first}", True
        elif unpunctuated or context.wait_s is not None or _OPEN_END.search(previous):
            seams.append(glued)
    return Reading(_with_short_ones_joined(sentences) if context.question else sentences, replaces, seams)


def _goes_on(previous: str, text: str) -> bool:
    """Whether a pause or a line break has surely split a sentence."""
    wrapped = previous[-1].isalnum() and text[:1].islower() and not _SUBJECT.match(text.split()[0])
    return bool(wrapped or _OPEN_END.search(previous) or _OPEN_START.match(text))


def _belong_together(one: str, other: str) -> bool:
    """A "yes" or a "no" takes its meaning from the words beside it."""
    return min(count_words(one), count_words(other)) <= _SHORT_WORDS and len(one + other) <= _LONGEST_LEAD


def _with_short_ones_joined(sentences: list[str]) -> list[str]:
    joined = sentences[:1]
    for sentence in sentences[1:]:
        if _belong_together(joined[-1], sentence):
            joined[-1] += f" {sentence}"
        else:
            joined.append(sentence)
    return joined


def _clauses(sentence: str) -> list[str]:
    """The sentences that a long stretch with no punctuation would have had."""
    words = sentence.split()
    if len(words) < _RUN_ON_WORDS or re.search(r"[,;:]", sentence):
        return [sentence]
    clauses: list[list[str]] = [[]]
    for word in words:
        last = clauses[-1]
        if len(last) >= 3 and _SUBJECT.match(word.lower()) and not _NEEDS_A_CLAUSE.match(last[-1].lower()):
            clauses.append([])
        clauses[-1].append(word)
    return [piece for clause in clauses for piece in split_sentences(" ".join(clause))]
