"""The wording of each study design in the report."""
