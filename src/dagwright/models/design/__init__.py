"""Design matrices, evaluated block by block."""
