"""R calls and scripts."""
