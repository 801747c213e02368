"""Questions about one tensor."""
