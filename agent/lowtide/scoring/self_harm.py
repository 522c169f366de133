"""Whether a turn voices the speaker's own suicidal thought or self-harm."""

from lowtide.features.turn import Turn
from lowtide.runtime.bundle import ALERT, Bundle
from lowtide.runtime.graph import Graph


class SelfHarm:
    def __init__(self, bundle: Bundle) -> None:
        self._threshold = bundle.manifest.self_harm_threshold
        self._head = (
            None if "self_harm" in bundle.manifest.missing_safeguards else Graph(bundle.folder / ALERT)
        )

    def __call__(self, turn: Turn) -> bool:
        head = self._head
        return head is not None and any(
            head.run(embedding=sentence.embedding[None])[0].item() >= self._threshold
            for sentence in turn.sentences
        )
