"""The insulating fluids that the standards cover."""

MINERAL = "mineral"
NATURAL_ESTER = "natural ester"
SYNTHETIC_ESTER = "synthetic ester"
SILICONE = "silicone"
