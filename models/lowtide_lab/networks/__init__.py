"""One estimator interface (`estimator.py`), and the networks behind it."""
