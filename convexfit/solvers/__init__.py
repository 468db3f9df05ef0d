"""Methods that propose a primal and a dual point. Untrusted: only `certify` gives a verdict."""
