"""How each network is fitted."""
