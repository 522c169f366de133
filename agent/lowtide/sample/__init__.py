"""A minute of one side of a check-in: model-written words, spoken by Piper's ljspeech voice."""

from pathlib import Path

SAMPLE = Path(__file__).parent / "conversation.opus"
SCRIPT = SAMPLE.with_suffix(".txt")
ANSWERS = Path(__file__).with_name("answers.opus")  # each under 1.5 s; their script is beside them
