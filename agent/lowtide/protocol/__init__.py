"""Messages, levels and reasons: all that crosses the wire."""
