"""Whose words a turn holds, and what each of them is encoded with.

Until `ask` tells the parties apart, an interviewer's question may turn up among the person's words. It is
then context for the reply, as if it had been asked. It may also be the person's own, so it soon lapses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lowtide.features.extractor import Extractor
from lowtide.features.turn import Turn
from lowtide.scoring.speakers.words import Attributed, attribute, split_roles
from lowtide.transcripts.context import Context, Dialogue
from lowtide.transcripts.sentences import count_words

_OVERHEARD = 1000  # characters
_REPLY_WORDS = 50


@dataclass(frozen=True)
class Part:
    words: Sequence[Attributed]  # empty once the parties are named
    turn: Turn | None  # encoded; None for an interviewer's words


@dataclass(frozen=True)
class Routed:
    whole: Turn  # with no sentences
    parts: Sequence[Part]
    split: bool
    after: "Router"


@dataclass(frozen=True, eq=False)
class Router:
    """It never changes, so a turn can be routed ahead of time or on another thread, and then thrown away."""

    extractor: Extractor
    dialogue: Dialogue
    unnamed: bool
    overheard: str = ""  # an interviewer's words since the person last spoke
    replied: int = 0  # the person's words since an interviewer last spoke

    def asked(self, text: str, at_s: float) -> "Router":
        return Router(self.extractor, self.dialogue.asked(text, at_s), unnamed=False)

    def route(self, turn: Turn, context: Context, at_s: float) -> Routed:
        roles = split_roles(words := attribute(turn.text) if self.unnamed else [])
        # An encoder that cannot read the "yes" must still alert on the question.
        if all(role == "person" for role, _ in roles) or not self.extractor.manifest.reads_symptoms:
            encoded = self.extractor.encode(turn, context)
            return Routed(turn, [Part(words, encoded)], False, self._after(encoded))
        router, parts = self, []
        for role, words in roles:
            text, part = " ".join(sentence.text for sentence in words), None
            if role != "interviewer":
                part = self.extractor.part_of(turn, text, router.dialogue.context())
                part = replace(part, counted=turn.counted and role == "person")
            router = router._after(part) if part and role == "person" else router._overhearing(text, at_s)
            parts.append(Part(words, part))
        return Routed(turn, parts, True, router)

    def _overhearing(self, text: str, at_s: float) -> "Router":
        overheard = f"{self.overheard[-_OVERHEARD:]} {text}"
        return replace(self, dialogue=self.dialogue.asked(overheard, at_s), overheard=overheard, replied=0)

    def _after(self, turn: Turn) -> "Router":
        dialogue, replied = self.dialogue, self.replied
        if turn.counted and turn.sentences:
            dialogue = dialogue.said(turn.text, turn.sentences[-1].text, turn.end_s)
            replied += count_words(turn.text)
        if self.unnamed and replied >= _REPLY_WORDS:
            dialogue = replace(dialogue, latest=replace(dialogue.latest, question=""))
        return replace(self, dialogue=dialogue, overheard="", replied=replied)
