"""The constants that no claim covers.

Each gets a `Leftover`, which says whether it is harmless and why. `kinds` knows what a converter may both drop and
add. `gains` judges the rest of what only ACTUAL has, and `losses` the rest of what only EXPECTED has.
"""
