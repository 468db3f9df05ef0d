"""Answers to any cvxpy problem. It loads cvxpy, so it is imported only when such a problem is given."""
