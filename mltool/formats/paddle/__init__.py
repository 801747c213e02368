"""Paddle: a program, as ProgramDesc or PIR JSON, and parameter data that has no names of its own."""
