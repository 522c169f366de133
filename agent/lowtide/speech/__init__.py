"""From samples to utterances, and from utterances to words."""
