"""The editor as static files. Its Python runs in the browser, in Pyodide."""
