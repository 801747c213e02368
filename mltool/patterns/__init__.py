"""The pattern language: pattern objects, the parser that builds them, the search, and its explanations."""
