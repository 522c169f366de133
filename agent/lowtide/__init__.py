"""Depression risk from a consenting speaker's voice and words. Start reading at `pipeline.py`."""

from importlib.metadata import version

__version__ = version("lowtide")
