"""Whole files through the pipeline, as fast as the machine goes."""
