"""The tokenizer and parser of the native format. They do not depend on `Diagram`."""
