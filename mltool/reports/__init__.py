"""Results in words, tables and trees. The commands print these, and the test helpers put them in failures."""
