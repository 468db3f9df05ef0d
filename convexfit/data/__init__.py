"""The user's rows: reading them in, passes over them, and what is learnt from them."""
