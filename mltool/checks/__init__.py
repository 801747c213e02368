"""The rules of `mltool check`.

Each module looks for one family of faults in a `Model`, and gives `Finding`s. `catalogue` has every rule's name and
advice, `rules` reads a user's own rules, and `run` calls them all.
"""
