"""Effects on the risk of an event over time, under censoring, competing events and delayed entry."""
