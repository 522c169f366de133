"""One training loop, one cross-validation, calibration and export."""
