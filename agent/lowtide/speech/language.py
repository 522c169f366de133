"""Whether the person speaks the model's language. base.en writes English whatever it hears."""

from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from lowtide.audio import Floats
from lowtide.speech.transcriber import ShortWindow
from lowtide.speech.vad import Frame

_EXCERPT_FRAMES = 188  # 6 s, so that the verdict is in before 10 s of speech earn a score
_CHECKS = 2
_LEAST_SHARE = 0.25  # an accent takes probability away from a language, so it need not come first
_UNSURE_BELOW = -0.6
_LONG_ENOUGH_S = 2
_FEWEST_TOKENS = 10
_TOKENS_PER_WORD = 1.7  # the English vocabulary spells English in about 1.1, and its neighbours in over 2


class LanguageFinder:
    def __init__(self, folder: Path, language: str, device: str, threads: int) -> None:
        self._whisper = ShortWindow(folder, device, threads)
        self._token = f"<|{language}|>"

    def share(self, samples: Floats) -> float:
        """The probability that `samples` are in the language."""
        (languages,) = self._whisper.model.detect_language(self._whisper.listen(samples))
        return float(dict(languages)[self._token])


class LanguageCheck:
    """Listens to a session's first seconds of speech, and once more if there is reason to doubt.

    It runs on a frame of speech, so while the person is still talking and no update is due.
    """

    def __init__(self, finder: LanguageFinder) -> None:
        self._finder = finder
        self._excerpt: list[Floats] = []
        self._checks = 0
        self._wanted = True
        self._foreign = False

    def add(self, frame: Frame) -> None:
        if self._wanted and self._checks < _CHECKS and frame.speech >= 0.5:
            self._excerpt.append(frame.samples)
            if len(self._excerpt) == _EXCERPT_FRAMES:
                self._foreign = self._wanted = (
                    self._finder.share(np.concatenate(self._excerpt)) < _LEAST_SHARE
                )
                self._excerpt, self._checks = [], self._checks + 1

    def is_foreign(self, confidence: float, seconds: float) -> bool:
        """Judge an utterance that has just ended. If Whisper was unsure of it, the next speech is checked."""
        self._wanted |= confidence < _UNSURE_BELOW and seconds >= _LONG_ENOUGH_S
        return self._foreign


def is_not_english(text: str, english: Tokenizer) -> bool:
    """For typed text: a vocabulary made for English must spell other languages in small pieces."""
    letters = "".join(character if character.isalpha() else " " for character in text.lower())
    words = letters.split()
    tokens = len(english.encode(" " + " ".join(words), add_special_tokens=False).ids)
    return tokens >= _FEWEST_TOKENS and tokens > _TOKENS_PER_WORD * len(words)
