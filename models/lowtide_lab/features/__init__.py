"""Features of recordings and texts, computed by the device's own code."""
