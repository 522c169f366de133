"""Render text files to Opus with a Piper voice, a pause after each line.

Piper is GPL and no dependency of Lowtide, so run this in an environment of its own:

    pip install piper-tts soundfile soxr
    python scripts/speak.py en_US-ljspeech-medium.onnx agent/lowtide/sample/conversation.txt
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
import soxr
from piper import PiperVoice

RATE = 16_000


def speak(voice: PiperVoice, script: Path, pause_s: float) -> None:
    pieces = [np.zeros(RATE // 2)]
    for line in script.read_text("utf-8").splitlines():
        for sentence in voice.synthesize(line):
            speech = soxr.resample(sentence.audio_float_array, sentence.sample_rate, RATE)
            pieces += [0.6 * speech, np.zeros(RATE // 8)]
        pieces.append(np.zeros(round(pause_s * RATE)))
    soundfile.write(script.with_suffix(".opus"), np.concatenate(pieces), RATE, "OPUS", format="OGG")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("voice", type=Path, help="a voice from the hub's rhasspy/piper-voices")
    parser.add_argument("scripts", type=Path, nargs="+", help="each gets an .opus file beside it")
    parser.add_argument("--pause", type=float, default=1.0, help="seconds after each line")
    arguments = parser.parse_args()
    loaded = PiperVoice.load(arguments.voice)
    for path in arguments.scripts:
        speak(loaded, path, arguments.pause)
        print(path.with_suffix(".opus"), flush=True)
