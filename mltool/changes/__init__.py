"""What `mltool diff` finds: the `Change`s between two models, each told once.

`metadata`, `signatures`, `graphs` and `constants` each give some, and `finding` puts them in order. Those of the graphs
are read off an `alignment`; constants are judged by `compare`.
"""
