"""The device's local API, and the page that leads a person through a check-in."""
