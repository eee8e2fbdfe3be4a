"""Effects that no adjustment set identifies: the g-formula, the front-door formula, any ID formula."""
