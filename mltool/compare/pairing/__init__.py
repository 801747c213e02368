"""Finding each expected constant's partner. Names decide where a tensor belongs; values, whether it is right."""
