"""Other people's answers and parameters: judge them, explain them, and translate a spec into their terms."""
