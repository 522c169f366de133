"""Rates the person's statements with the text encoder."""

from collections.abc import Iterable
from dataclasses import replace

from lowtide.bundle.manifest import Manifest
from lowtide.conversation.attribution import Attributed
from lowtide.conversation.dialogue import Reading, Statement
from lowtide.conversation.log import Segment
from lowtide.features.context import Line
from lowtide.features.text_encoder import Sentence, TextEncoder
from lowtide.features.turn import Turn
from lowtide.language.cues import Cues
from lowtide.language.sentences import count_words
from lowtide.protocol.levels import GRADES
from lowtide.scoring.safety import graded
from lowtide.scoring.symptoms import Chart
from lowtide.speech.asr import Confidence

_PLAIN_FROM = 0.9  # the odds of an alert, with no context


class Reader:
    """A rating depends on its statement alone. They are kept for the session, so none is made twice."""

    def __init__(self, encoder: TextEncoder, manifest: Manifest) -> None:
        self._encoder, self._typed_words_per_s = encoder, manifest.scoring.typed_words_per_s
        self._in_context = "context" in manifest.capabilities
        self._rule = manifest.self_harm
        self._rated: dict[Statement, Sentence] = {}

    def read(self, segment: Segment, attributed: Attributed, reading: Reading) -> Turn:
        words = sum(count_words(part.text) for part in attributed.parts if part.speaker == "person")
        counted, seconds, speech = words > 0, words / self._typed_words_per_s, segment.speech
        if speech:
            share = 1 if attributed.alone else words / max(1, count_words(segment.text))
            counted, seconds = counted and speech.counted, share * speech.seconds
        seams, told_apart = self.rate(reading.seams), attributed.told_apart
        # If those words are the person's after all, a `lower` without them would be wrong.
        if told_apart and not words and any(map(_affirms_core_symptom, seams)):
            told_apart = "unsure"
        return Turn(
            text=segment.text,
            counted=counted,
            seconds=seconds,
            sentences=self.rate(reading.statements),
            flag=segment.flag,
            confidence=speech.confidence if speech else Confidence.HIGH,
            voice=speech.voice if speech and attributed.alone else None,
            start_s=segment.start_s,
            end_s=segment.end_s,
            wait_s=reading.wait_s,
            question=reading.question,
            first_answer=reading.first_answer,
            replaces_previous=reading.replaces_previous,
            seams=seams,
            provisional=reading.provisional,
            second_speaker=attributed.second_speaker,
            told_apart=told_apart,
            by_other=bool(attributed.parts) and all(part.speaker != "person" for part in attributed.parts),
        )

    def rate(self, statements: Iterable[Statement]) -> tuple[Sentence, ...]:
        wanted = [each if self._in_context else replace(each, context=()) for each in statements]
        new = [each for each in dict.fromkeys(wanted) if each not in self._rated]
        if self._in_context:
            self._rate_together(new)
        else:
            self._rated.update({each: self._encoder.encode_one(each.text, each.question) for each in new})
        return tuple(self._if_plain(each, self._own_rating(each)) for each in wanted)

    def _if_plain(self, statement: Statement, rated: Sentence) -> Sentence:
        """A plain statement alerts wherever it comes. So one that leaves a doubt is also read alone.

        An answer is not, since its question may be what makes it harmless.
        """
        has_lead = statement.context and not statement.question
        if not (self._rule and has_lead and graded(rated, self._rule) == "unclear"):
            return rated
        (alone,) = self.rate([Statement(statement.text)])
        is_plain = alone.self_harm >= _PLAIN_FROM
        return replace(rated, self_harm=alone.self_harm, safety=alone.safety) if is_plain else rated

    def _own_rating(self, statement: Statement) -> Sentence:
        """The encoder carries another's "I want to die" over to whatever the person says next."""
        rated = self._rated[statement]
        if not (rule := self._rule) or statement.question or Cues.may_agree(statement.text):
            return rated
        if graded(rated, rule) in (None, "denied"):
            return rated
        theirs = [line for line in statement.context if line.by_other and Cues.is_about_speaker(line.text)]
        alone = zip(theirs, self.rate(Statement(line.text) for line in theirs), strict=True)
        if not (disclosures := {line for line, said in alone if graded(said, rule) in GRADES}):
            return rated
        context = tuple(line for line in statement.context if line not in disclosures)
        return self.rate([replace(statement, context=context)])[0]

    def _rate_together(self, statements: list[Statement]) -> None:
        """One pass over a statement and its context also rates the statements in that context."""
        by_lines = {(*each.context, Line(each.text)): each for each in statements}
        for statement in sorted(statements, key=lambda each: -len(each.context)):
            if statement not in self._rated:
                lines = (*statement.context, Line(statement.text))
                found = ((at, by_lines.get(lines[: at + 1])) for at in range(len(lines) - 1))
                wanted = {at: each for at, each in found if each and each not in self._rated}
                wanted[len(lines) - 1] = statement
                asked = {at: bool(each.question) for at, each in wanted.items()}
                self._rated.update(
                    zip(wanted.values(), self._encoder.encode_lines(lines, asked), strict=True)
                )


def _affirms_core_symptom(sentence: Sentence) -> bool:
    return sentence.symptoms is not None and Chart().plus(sentence.symptoms).on_core > 0
