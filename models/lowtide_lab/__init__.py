"""Training, evaluation and export. Needs the extra `lab`; nothing on a device imports it."""
