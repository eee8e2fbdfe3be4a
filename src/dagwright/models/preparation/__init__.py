"""What a script or command does to a table before its model is fitted."""
