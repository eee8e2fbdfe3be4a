"""Selection of the terms of a default model."""
