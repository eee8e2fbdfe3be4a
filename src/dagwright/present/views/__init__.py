"""Views, which convert results to documents. `describe.VIEW_MODULES` maps classes to modules."""
