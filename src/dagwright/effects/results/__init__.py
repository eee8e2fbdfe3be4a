"""The results of estimation."""
