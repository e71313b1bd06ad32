"""Makes the report's model from a run or a text."""
