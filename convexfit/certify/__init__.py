"""The one source of verdicts. It checks what solvers propose on the user's own rows, and repairs nothing.

`docs/certificate.md` states the theorem that `optimality.certify` checks, and `constants` holds all its numbers.
"""
