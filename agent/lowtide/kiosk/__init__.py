"""The page that leads a person through a check-in."""
