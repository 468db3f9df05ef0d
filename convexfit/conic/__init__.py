"""The cone program that every spec compiles to, its scaling, and the cvxpy back ends. Untrusted."""
