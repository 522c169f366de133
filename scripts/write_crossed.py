"""Write a made-up corpus whose label needs both the words and the voice, for `lowtide train`.

Low words count as depressed in one voice, and cheerful words in the other.

python scripts/write_crossed.py CROSSED
python scripts/speak.py en_US-john-medium.onnx CROSSED/john/*.txt --pause 0.3
python scripts/speak.py en_US-ljspeech-medium.onnx CROSSED/ljspeech/*.txt --pause 0.3
"""

import random
import sys
from pathlib import Path

PEOPLE, SENTENCES = 48, 5
VOICES = ("john", "ljspeech")
MOODS = (("hopeless", "empty", "worthless", "miserable"), ("cheerful", "wonderful", "content", "happy"))
WHEN = ("these days", "when I am at work", "when I am at home", "for most of this week", "in the evenings")

folder, rng, rows = Path(sys.argv[1]), random.Random(0), ["person,audio,depressed"]
for person in range(PEOPLE):
    voice, mood = person % 2, person // 2 % 2
    lines = [f"I have been feeling {rng.choice(MOODS[mood])} {when}." for when in rng.sample(WHEN, SENTENCES)]
    (folder / VOICES[voice]).mkdir(parents=True, exist_ok=True)
    (folder / VOICES[voice] / f"{person}.txt").write_text("\n".join(lines) + "\n", "utf-8")
    rows.append(f"{person},{VOICES[voice]}/{person}.opus,{voice == mood}")
(folder / "manifest.csv").write_text("\n".join(rows) + "\n", "utf-8")
