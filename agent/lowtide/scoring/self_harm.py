"""Whether a turn voices the speaker's own suicidal thought or self-harm."""

from collections import deque

from lowtide.features.turn import Turn
from lowtide.runtime.bundle import SelfHarmRule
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

    def is_in(self, turn: Turn) -> bool:
        """Take each turn once, in order."""
        if not (rule := self._rule):
            return False
        found = False
        for sentence in turn.sentences:
            threshold = rule.amid_small_talk if self._small_talk_s >= _SMALL_TALK_S else rule.threshold
            found |= bool(sentence.embedding[rule.feature] >= threshold)
            self._relevances.append(sentence.relevance)
            if weigh(self._relevances).any():
                self._small_talk_s = 0
            elif turn.counted and not turn.doubt:
                self._small_talk_s += turn.seconds / len(turn.sentences)
        return found
