"""The parts that only a recipe with `open_data` trains. Other bundles copy them from the default."""
