"""A session's messages, and the rules that start and end it."""
