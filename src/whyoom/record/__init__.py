"""The contract between observing and analysing. docs/record.md describes the format."""
