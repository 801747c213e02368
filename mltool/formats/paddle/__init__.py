"""Paddle: a program, as ProgramDesc or PIR JSON, and parameter data that has no names of its own.

`program_desc` and `pir` each give a `Program`: a list of `Block`s, which hold the `Details` of every op. The variables
that the blocks declare then tell `Parameters` which record of the data is which.
"""
