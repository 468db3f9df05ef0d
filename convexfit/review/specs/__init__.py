"""Reviews of answers to a spec."""
