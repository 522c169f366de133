"""Depression risk from a consenting speaker's voice and words. Start reading at `pipeline/`."""

import os
from importlib.metadata import version

# Before these libraries load: a device talks to its broker and to nobody else.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

__version__ = version("lowtide")
