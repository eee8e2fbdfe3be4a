"""The browser editor. The page holds the document being edited, and sends it with every request."""
