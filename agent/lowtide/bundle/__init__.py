"""Model files: bundles, hub weights, and the cache of converted models."""
