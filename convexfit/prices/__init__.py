"""Each limit of a fit with its slack and its price: sensitivity analysis of the certified primal and dual."""
