"""Recognise a regression in a cvxpy problem, and carry its fit back to the problem's variables and constraints."""
