"""Reading of files and data frames into blocks of encoded rows."""
