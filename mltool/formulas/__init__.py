"""Lazy formulas over stored tensors.

An `Expr` gives the `Numbers` of any box of its result, so a formula of any size is worked out in flat memory. Its
leaves are `Stored` tensors; `moves` rearrange them, and `arithmetic` computes with them. Each writes itself in the
language of maps, which `language` reads.
"""
