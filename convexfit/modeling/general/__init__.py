"""Solve a model that is no regression as a cone program. All of this is untrusted: `certify/general/` judges."""
