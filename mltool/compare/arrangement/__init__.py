"""How a form must be laid out for its target. This is settled before any value is read."""
