"""What the networks read of an utterance: its sound and its sentences."""
