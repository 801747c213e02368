"""The right values are not enough: a tensor must also be read, and in the right place. These hold claims to that."""
