"""What the person's words are read as: whole sentences, each with the question that it answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from lowtide.conversation.attribution import Attributed, Part
from lowtide.conversation.log import Segment
from lowtide.features.context import Line, context_for, told_lines
from lowtide.language.cues import Cues
from lowtide.language.sentences import as_written, count_words, lowered, plain, split_sentences

_SHORT_WORDS = 3
_LONGEST_LEAD, _LONGEST_TOLD = 200, 1000  # characters
_UNANSWERED_S = 10  # after such a silence, a new question takes the place of the last
_REPLY_WORDS = 50  # a question that was only overheard may be the person's own, so it lapses after these


@dataclass(frozen=True)
class Statement:
    text: str
    question: str = ""
    context: tuple[Line, ...] = ()  # the last turns of both parties


@dataclass(frozen=True)
class Reading:
    """One segment of the person's. `Turn` says what these fields mean."""

    statements: tuple[Statement, ...] = ()
    seams: tuple[Statement, ...] = ()
    replaces_previous: bool = False
    provisional: bool = False
    question: str = ""
    first_answer: bool = False
    wait_s: float | None = None


@dataclass(frozen=True)
class Dialogue:
    """How the talk stands. It never changes, so the log can go back to it."""

    cues: Cues
    reads_questions: bool  # any other encoder was trained and calibrated on single sentences
    told: str | None = None  # the other party's words since the person last said something
    told_until_s: float | None = None
    overheard: bool = False  # those came among the person's own
    borrowed: tuple[Segment, ...] = ()  # later ones of theirs, whose first sentence is in `question` already
    question: str = ""
    replied: int = 0  # the person's words since then
    settled: bool = False  # they have said yes or no to it
    previous: str = ""  # their last sentence, as it was written
    lines: tuple[Line, ...] = ()  # the context of their next sentence
    before_previous: tuple[Line, ...] = ()  # and that of their last
    since_s: float | None = None  # when anyone last stopped talking

    @property
    def asks(self) -> bool:
        """Whether the other party has put a new question."""
        return self.cues.is_question(self.told or "")

    def after(
        self, segment: Segment, attributed: Attributed, later: Sequence[Segment]
    ) -> tuple["Dialogue", Reading]:
        tags = tuple(map(Statement, split_sentences(", ".join(attributed.tags))))
        dialogue, reading = self, Reading(seams=tags, provisional=attributed.may_be_echo)
        for part in attributed.parts:
            if part.speaker == "person":
                dialogue, reading = dialogue._said(part.text, segment, later, reading)
                continue
            if part.speaker == "unknown":
                seams = (
                    Statement(sentence, dialogue.question, dialogue.lines)
                    for sentence in split_sentences(part.text)
                )
                reading = replace(reading, seams=(*reading.seams, *seams))
            dialogue = dialogue._told(part, segment)
        if segment.speech and not segment.speech.counted:  # it is screened, but may be a noise
            return self, replace(reading, replaces_previous=False)
        return replace(dialogue, since_s=segment.end_s) if attributed.parts else self, reading

    def _told(self, part: Part, segment: Segment) -> "Dialogue":
        text, told = plain(part.text), self.told or ""
        if segment in self.borrowed and not (text := " ".join(as_written(text)[1:])):
            return self
        silent_s = (segment.start_s or 0) - (self.told_until_s or segment.start_s or 0)
        if not text or ("?" in text and silent_s > _UNANSWERED_S):
            told = ""
        elif told[-1:].isalnum() and self.cues.link(told, text) != "joined":
            told += "."
        told = f"{told[-_LONGEST_TOLD:]} {text}".strip()
        return replace(self, told=told, told_until_s=segment.end_s, overheard=segment.hint == "person")

    def _said(
        self, text: str, segment: Segment, later: Sequence[Segment], reading: Reading
    ) -> tuple["Dialogue", Reading]:
        cues, text = self.cues, self.cues.respelt(plain(text))
        told, rest = self._whole_question(later)
        if told:
            told, text = cues.in_words(told, text)
        # A "yeah" in the middle of a question answers it only if nothing does at its end.
        cuts_in = cues.is_backchannel(text) and (bool(rest) or self._is_talked_over(segment))
        if cues.is_filler(text) or (cuts_in and cues.settles(_said_next(rest, later))):
            return self, reading
        dialogue = replace(self, told=told, borrowed=rest or self.borrowed)._answering(text)
        question, own = (
            dialogue.question,
            dialogue._read("" if reading.statements else dialogue.previous, text),
        )
        broken_off = told if told and cues.is_backchannel(text) else text  # the question itself may go on
        unfinished = not segment.ended_by_silence and cues.is_unfinished(broken_off)
        # A "yes" after a whole answer may be for a question that has not arrived yet.
        early = bool(segment.span) and self.settled and told is None and cues.is_backchannel(text)
        start_s, since_s = segment.start_s, self.since_s
        reading = Reading(
            statements=reading.statements + own.statements,
            seams=reading.seams + own.seams,
            replaces_previous=reading.replaces_previous or own.replaces_previous,
            provisional=reading.provisional or unfinished or cuts_in or early,
            question=question,
            first_answer=reading.first_answer or (bool(question) and not dialogue.replied),
            wait_s=None if start_s is None or since_s is None else max(0.0, start_s - since_s),
        )
        replied = dialogue.replied + count_words(text)
        return replace(
            dialogue,
            question="" if dialogue.overheard and replied >= _REPLY_WORDS else question,
            replied=replied,
            settled=cues.settles(text) or (dialogue.settled and dialogue.replied > 0),
            previous=_as_it_was_written((last := own.statements[-1]).text, text),
            lines=(*last.context, Line(last.text)),
            before_previous=last.context,
        ), reading

    def _whole_question(self, later: Sequence[Segment]) -> tuple[str | None, tuple[Segment, ...]]:
        """What the other party said, up to the end of a sentence that the person has cut into."""
        told, rest = self.told, list[Segment]()
        for segment in later:
            if not (told and self.cues.is_unfinished(told)):
                break
            if segment.hint == "other" and (sentences := as_written(segment.text)):
                if self.cues.link(told, sentences[0]) != "joined":
                    break
                told, rest = f"{told} {lowered(sentences[0])}", [*rest, segment]
        return told, tuple(rest)

    def _is_talked_over(self, segment: Segment) -> bool:
        return bool(self.told and segment.span and segment.span[1] < (self.told_until_s or 0))

    def _answering(self, text: str) -> "Dialogue":
        """Decide whether the other party's words put a new question, now that the person's next are known."""
        cues, told, heard = self.cues, self.told, replace(self, told=None, told_until_s=None)
        if told is None:
            return self
        heard = replace(heard, lines=self.lines + told_lines(told))
        if not cues.is_backchannel(told):
            goes_on = cues.is_unfinished(self.previous) and cues.link(self.previous, text) == "joined"
            if goes_on and not self.asks:
                return heard
            return replace(heard, question=cues.question_in(told), replied=0, previous="")
        # After "No." and "Okay.", a "Yeah." closes the subject. It does not answer the question again.
        closes = self.settled and not cues.invites_more(told) and cues.is_backchannel(text)
        return replace(heard, question="", previous="") if closes else heard

    def _read(self, previous: str, text: str) -> Reading:
        """`text` as whole sentences, of which the first may take the place of `previous`."""
        if not self.reads_questions:
            return Reading(tuple(map(Statement, split_sentences(text))))
        text, replaces, seams = self._with_previous(previous, text)
        sentences: list[str] = []
        for sentence in split_sentences(text):
            clauses = self.cues.clauses(sentence, text)
            sentences += (piece for clause in clauses for piece in split_sentences(clause))
            if len(clauses) > 1:
                seams += self._statements([sentence])
        sentences = _with_short_ones_joined(sentences) if self.question else sentences
        statements, lines = [], self.before_previous if replaces else self.lines
        for sentence in sentences:
            statements.append(Statement(sentence, self.question, context := context_for(sentence, lines)))
            lines = (*context, Line(sentence))
        return Reading(tuple(statements), seams, replaces)

    def _with_previous(self, previous: str, text: str) -> tuple[str, bool, tuple[Statement, ...]]:
        """The text to read, whether `previous` is now part of it, and the other readings to screen.

        Only the rest of its own sentence may undo an alert. So "never mind" hides no disclosure.
        """
        link, (first, *rest) = self.cues.link(previous, text), split_sentences(text)
        lead, earlier = previous.rstrip(".-")[-_LONGEST_LEAD:], split_sentences(previous)
        if link == "joined" and len(previous) <= _LONGEST_LEAD:
            stands = self.cues.has_own_subject(first) or self.cues.is_backchannel(previous)
            kept = self._statements(earlier) if stands else ()
            return f"{lead} {lowered(text)}", True, kept
        if previous and self.question and _belong_together(previous, first):
            alone = (Statement(first),) if self.cues.has_own_subject(first) else ()
            return " ".join([*earlier, first, *rest]), True, self._statements(earlier) + alone
        across = [] if link == "apart" else split_sentences(f"{lead} {lowered(as_written(text)[0])}")
        return text, False, self._statements(across)

    def _statements(self, sentences: Iterable[str]) -> tuple[Statement, ...]:
        """Other readings of the last sentence and the next."""
        lines = self.before_previous if self.previous else self.lines
        return tuple(
            Statement(sentence, self.question, context_for(sentence, lines)) for sentence in sentences
        )


def _said_next(rest: Sequence[Segment], later: Sequence[Segment]) -> str:
    """The person's words, if they are the next to speak once the question has ended."""
    following = later[later.index(rest[-1]) + 1 :] if rest else later
    return following[0].text if following and following[0].hint == "person" else ""


def _as_it_was_written(sentence: str, text: str) -> str:
    """Without the stop and the capitals that it was given for the encoder."""
    sentence = sentence.removesuffix(".") if text[-1].isalnum() else sentence
    return sentence.lower() if text.islower() and text[-1].isalnum() else sentence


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
