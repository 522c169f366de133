"""The staff page and its login."""
