"""The parts of SciPy that estimation calls, for the browser: PyPI has no WebAssembly build of SciPy."""
