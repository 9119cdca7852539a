"""Running the attempts of one task call."""
