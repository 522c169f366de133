"""One session's samples to utterances, and what the sound around them tells."""

from collections.abc import Iterable, Iterator

from lowtide.audio import RATE, Floats
from lowtide.inference.graph import Graph
from lowtide.speech.asr import Confidence, LanguageFinder
from lowtide.speech.endpointing import Endpointer, Utterance
from lowtide.speech.language import LanguageCheck
from lowtide.speech.quality import ChannelMonitor
from lowtide.speech.vad import Frame, VoiceActivity


class Segmenter:
    """Call `note` for each utterance before taking the next, or results will depend on the block size."""

    def __init__(self, silero: Graph, language_finder: LanguageFinder) -> None:
        self._activity, self._endpointer = VoiceActivity(silero), Endpointer()
        self._channel, self._language = ChannelMonitor(), LanguageCheck(language_finder)
        self.tentative = self._endpointer.tentative

    @property
    def audio_s(self) -> float:
        return self._activity.position / RATE

    @property
    def speaking(self) -> bool:
        return self._endpointer.speaking

    @property
    def bad_channel(self) -> bool:
        return self._channel.bad

    @property
    def foreign(self) -> bool:
        return self._language.foreign

    def feed(self, samples: Floats) -> Iterator[Utterance]:
        return self._cut(self._activity.feed(samples))

    def flush(self, lost: int) -> Iterator[Utterance]:
        yield from self._cut(self._activity.flush(gap=lost))
        yield from filter(None, [self._endpointer.flush()])

    def note(self, utterance: Utterance, confidence: Confidence, *, counted: bool) -> None:
        """Learn what ASR made of an utterance."""
        if counted:
            self._channel.carried(utterance)
        self._language.note(confidence, utterance.seconds)

    def _cut(self, frames: Iterable[Frame]) -> Iterator[Utterance]:
        for frame in frames:
            self._channel.add(frame)
            self._language.add(frame)
            yield from filter(None, [self._endpointer.add(frame)])
