"""What is measured on a running daemon, in real time."""
