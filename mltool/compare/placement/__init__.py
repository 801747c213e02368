"""Finding the target of each `Form`, by one kind of evidence in each file.

`by_name` comes first, and `order` lists the other steps. Each takes what the earlier ones left, and hands its pairs to
the `Planner`. Those that search by value use the `ValueIndex` of `corners`, so as not to compare all with all.
"""
