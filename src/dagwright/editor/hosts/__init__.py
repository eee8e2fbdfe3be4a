"""The transports that serve an editor session: a local server, a notebook widget and a static page."""
