"""How well a bundle does on people that it has not seen."""
