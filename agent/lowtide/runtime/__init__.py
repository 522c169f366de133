"""Model files: bundles, hub weights, and the runtimes that load them."""
