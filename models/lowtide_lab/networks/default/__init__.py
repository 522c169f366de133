"""Lowtide's own architecture."""
