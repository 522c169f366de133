"""A minute of one side of a check-in: model-written words, spoken by Piper's ljspeech voice."""

from pathlib import Path

SAMPLE = Path(__file__).parent / "conversation.opus"
SCRIPT = SAMPLE.with_suffix(".txt")
