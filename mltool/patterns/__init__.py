"""The pattern language: pattern objects, the parser that builds them, the search, and its explanations.

`parser.compile_pattern` turns text into a `Query`, which holds a tree of `Pattern`s. Held against a `Value` of a graph,
a pattern gives `Bindings` of its captures, or a `Mismatch` that says why not. Its leaves compare what they find with a
`Wanted` literal. `search.find` tries each node in one `Search`, which remembers verdicts and bounds the work, and
`near_misses.diagnose` explains an empty result.
"""
