"""What the collector does by the clock."""
