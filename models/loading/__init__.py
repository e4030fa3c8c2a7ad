"""Find a model by its name: a built-in one, or a user's own."""
