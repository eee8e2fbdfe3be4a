"""Maximum likelihood fits over blocks of rows."""
