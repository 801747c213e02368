"""Finding the target of each form. Each step takes what the earlier ones left."""
