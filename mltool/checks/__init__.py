"""Rules that a model must keep: the built-in ones, and those of a rule file."""
