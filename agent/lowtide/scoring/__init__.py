"""From turns to a score, a level and the reasons for it."""
