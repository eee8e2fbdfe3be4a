"""Compare a published regression with models that use valid adjustment sets."""
