"""Icons, themes and the example agents."""
