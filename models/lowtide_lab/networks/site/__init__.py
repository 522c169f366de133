"""The model that a site trains on its own few people."""
