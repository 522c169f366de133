"""The published architectures, as parts that a recipe's `[network]` section puts together."""
