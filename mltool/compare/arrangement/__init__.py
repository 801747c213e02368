"""How a form must be laid out for its target. This is settled before any value is read.

A `Layout` is a transpose followed by a reshape, and `layouts` lists those that fit two shapes. The `Orienter` narrows
them to a `Choice` by what the ops, the names and the other pairs say. `reorderings` come before that: they are the
moves that no transpose can make, such as channels in blocks.
"""
