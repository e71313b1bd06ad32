"""From evidence to findings: figures and changes, which the report puts into words."""
