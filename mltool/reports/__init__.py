"""Results in words, tables and trees. The commands print these, and the test helpers put them in failures.

A report is a function from a result to `Block`s: `Line`s, `Table`s and `Tree`s of styled `Span`s, all in `blocks`.
It writes nothing. `screen` lays blocks out for a terminal, and `piped` for another program.
"""
