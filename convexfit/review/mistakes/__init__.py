"""The usual mistakes in solving a spec, and the search for those that explain an answer."""
