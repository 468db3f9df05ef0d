"""Ways to solve a program. None is trusted: each returns a point and a dual for the certificate to judge."""
