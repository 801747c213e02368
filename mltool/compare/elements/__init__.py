"""Comparing two formulas of one shape, element by element, in flat memory."""
