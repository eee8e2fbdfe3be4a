"""The native format, a superset of DAGitty's text: reading, writing and in-place rewriting."""
