"""Print what Whisper writes for the words of the training talks, when it hears them by telephone.

python scripts/mishear.py PIPER VOICE COUNT >> models/lowtide_lab/corpora/written/parts/misheard-words.txt

PIPER is a Python that has Piper, as in speak.py. VOICE speaks COUNT lines, and each voice speaks other ones.
"""

import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path

import numpy as np

from lowtide.audio.files import load_audio
from lowtide.bench.accuracy import by_telephone
from lowtide.features.models import Models
from lowtide.speech.endpointing import Utterance
from lowtide.speech.vad import FRAME
from lowtide_lab.corpora import examples
from lowtide_lab.features.augment import at_speed, with_noise

_MOST_WORDS = 14  # in a line
_LONGEST_ERROR = 3  # words
_SPEEDS, _SNR_DB = (0.88, 1.15), (12, 35)
_DECISIVE = re.compile(
    r"\d|n't|\b(?:no|not|never|i|my|me|you|your|he|she|his|her)\b"
)  # the label would change


def words(text: str) -> list[str]:
    return re.findall(r"[\w']+", text.lower())


def disclosures(rng: random.Random) -> Iterator[str]:
    said = [e for split in examples.LATER for talk in examples.sessions(split) for e in talk.examples]
    texts = sorted({e.text for e in said if e.self_harm and "{" not in e.text})
    yield from (text for text in rng.sample(texts, len(texts)) if 3 < len(words(text)) <= _MOST_WORDS)


def errors(said: list[str], heard: list[str]) -> Iterator[tuple[str, str]]:
    for change, start, end, first, last in SequenceMatcher(a=said, b=heard).get_opcodes():
        pair = " ".join(said[start:end]), " ".join(heard[first:last])
        is_short = max(end - start, last - first) <= _LONGEST_ERROR
        if change == "replace" and is_short and not _DECISIVE.search(" ".join(pair)):
            yield pair


def main(piper: str, voice: Path, count: int) -> None:
    texts = list(islice(disclosures(random.Random(voice.name)), count))
    transcriber, rng = Models.load().transcriber, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for number, text in enumerate(texts):
            Path(folder, f"{number}.txt").write_text(text, "utf-8")
        speak = [
            piper,
            Path(__file__).with_name("speak.py"),
            voice,
            *Path(folder).iterdir(),
            "--pause",
            "0.2",
        ]
        subprocess.run(speak, check=True, stdout=sys.stderr)
        for number, text in enumerate(texts):
            sound = at_speed(load_audio(Path(folder, f"{number}.opus")), rng.uniform(*_SPEEDS))
            line = by_telephone(with_noise(sound, rng.uniform(*_SNR_DB), rng))
            heard = transcriber.transcribe(Utterance(0, len(line), line, np.ones_like(line[::FRAME])))
            for pair in errors(words(text), words(heard.text)):
                print(*pair, sep=" | ", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
