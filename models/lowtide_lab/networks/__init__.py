"""The torch side of the graphs in a bundle."""
