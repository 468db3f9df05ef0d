"""Solve a model that is no regression with a cvxpy solver, and check the solver's claim from the conic data."""
