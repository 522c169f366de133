"""Whether a turn voices the speaker's own suicidal thought or self-harm."""

from collections import deque
from dataclasses import replace

from lowtide.bundle.manifest import SelfHarmRule
from lowtide.features.turn import Turn
from lowtide.scoring.window import REACH, weigh

_SMALL_TALK_S = 15  # of speech, so that a string of curt answers is none


class SelfHarm:
    """Watches one session.

    "I was going to be gone" is a warning from someone who has been telling how they feel, or has said
    little else, and means nothing in a talk about holidays. There the encoder has to be nearly sure.
    """

    def __init__(self, rule: SelfHarmRule | None) -> None:
        self._rule = rule
        self._relevances: deque[float] = deque(maxlen=REACH + 1)
        self._small_talk_s = 0.0

    def screen(self, turn: Turn) -> tuple[bool, Turn]:
        """Take the next turn. Return whether it alerts, and the turn as the score should take it."""
        if not (rule := self._rule):
            return False, turn
        found, sentences = False, []
        for sentence in turn.sentences:
            harm = float(sentence.embedding[rule.feature])
            dismissed = self._small_talk_s >= _SMALL_TALK_S and harm < rule.amid_small_talk
            found |= harm >= rule.threshold and not dismissed
            # Self-harm is part of relevance, and what is no alert must not raise the score either.
            sentences.append(
                replace(sentence, relevance=max(0, sentence.relevance - harm)) if dismissed else sentence
            )
            self._relevances.append(sentence.relevance)
            if weigh(self._relevances).any():
                self._small_talk_s = 0
            elif turn.counted and not turn.doubt:
                self._small_talk_s += turn.seconds / len(turn.sentences)
        return found, replace(turn, sentences=tuple(sentences))
