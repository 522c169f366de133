"""Text that people type or export, to turns and sentences."""
