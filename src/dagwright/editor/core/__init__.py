"""Editor state and request handling, independent of the transport."""
