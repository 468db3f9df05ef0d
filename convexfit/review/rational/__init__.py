"""The optimum of a spec in fractions. It loads FLINT, so it is imported only when `exact` is called."""
