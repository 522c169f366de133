"""Readers for labelled people, recordings and texts."""
