"""What the commands of a device do. `app.py` declares their arguments."""
