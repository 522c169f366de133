"""Whether a turn voices the speaker's own suicidal thought or self-harm."""

from collections import deque
from dataclasses import replace

from lowtide.bundle.manifest import Manifest, SelfHarmRule
from lowtide.features.text_encoder import Sentence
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
        self._ended_in_alert = False

    def screen(self, turn: Turn) -> tuple[str | None, Turn]:
        """Take the next turn. Return any words that alert, and the turn as the score should take it."""
        if not (rule := self._rule) or not turn.sentences:
            return None, turn
        if turn.first_answer and turn.sentences[0].asked:  # an answer to a question is no small talk
            self._small_talk_s = 0
        # What is read with the end of the last turn must not raise that turn's alert again.
        found = [s for s in turn.seams if s.self_harm >= self._bar(rule) and not self._ended_in_alert]
        repeats, sentences = self._ended_in_alert and turn.replaces_previous, list[Sentence]()
        for sentence in turn.sentences:
            if sentence.self_harm >= self._bar(rule):
                found += [] if repeats and not sentences else [sentence]
            elif self._amid_small_talk:  # what is no alert must not raise the score either
                sentence = replace(sentence, relevance=max(0, sentence.relevance - sentence.self_harm))
            self._ended_in_alert = sentence.self_harm >= self._bar(rule)
            sentences.append(sentence)
            self._relevances.append(sentence.relevance)
            if support(self._relevances, self._scoring).any():
                self._small_talk_s = 0
            elif turn.counted and not turn.flag:
                self._small_talk_s += turn.seconds / len(turn.sentences)
        return found[-1].text if found else None, replace(turn, sentences=tuple(sentences))

    @property
    def _amid_small_talk(self) -> bool:
        return self._small_talk_s >= self._scoring.small_talk_s

    def _bar(self, rule: SelfHarmRule) -> float:
        return rule.amid_small_talk if self._amid_small_talk else rule.threshold
