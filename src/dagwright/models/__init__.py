"""Design matrices, generalised linear models and the shared sandwich variance."""
