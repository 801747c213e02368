"""What every layer may use, and what knows nothing of models.

`wording` and `numbering` shape text, `regex` matches it safely, `progress` hears how far work has come, and `lazy`
puts off importing numpy.
"""
