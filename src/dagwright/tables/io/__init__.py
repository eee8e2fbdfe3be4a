"""One reader module per file format. Each has `open_table(source) -> Table`."""
