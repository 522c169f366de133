"""Lowtide inside the voice stacks that people use. Each module needs the extra of its name."""
