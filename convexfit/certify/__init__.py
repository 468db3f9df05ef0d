"""Evidence about an answer, from the user's own data and with no trust in any engine."""
