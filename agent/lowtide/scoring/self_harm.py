"""Whether a turn voices the speaker's own suicidal thought or self-harm."""

from collections import deque
from dataclasses import replace

from lowtide.bundle.manifest import Manifest
from lowtide.features.turn import Turn
from lowtide.scoring.pooling import support


class SelfHarm:
    """Watches one session.

    "I was going to be gone" is a warning from someone who has been telling how they feel, or has said
    little else, and means nothing in a talk about holidays. There the encoder has to be nearly sure.
    """

    def __init__(self, manifest: Manifest) -> None:
        self._rule, self._scoring = manifest.self_harm, manifest.scoring
        self._relevances: deque[float] = deque(maxlen=manifest.scoring.reach + 1)
        self._small_talk_s = 0.0

    def screen(self, turn: Turn) -> tuple[bool, Turn]:
        """Take the next turn. Return whether it alerts, and the turn as the score should take it."""
        if not (rule := self._rule):
            return False, turn
        found, sentences = False, []
        for sentence in turn.sentences:
            harm = sentence.self_harm
            dismissed = self._small_talk_s >= self._scoring.small_talk_s and harm < rule.amid_small_talk
            found |= harm >= rule.threshold and not dismissed
            # Self-harm is part of relevance, and what is no alert must not raise the score either.
            sentences.append(
                replace(sentence, relevance=max(0, sentence.relevance - harm)) if dismissed else sentence
            )
            self._relevances.append(sentence.relevance)
            if support(self._relevances, self._scoring).any():
                self._small_talk_s = 0
            elif turn.counted and not turn.flag:
                self._small_talk_s += turn.seconds / len(turn.sentences)
        return found, replace(turn, sentences=tuple(sentences))
