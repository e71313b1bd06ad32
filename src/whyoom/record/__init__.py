"""The contract between observing and analysing. docs/architecture.md describes the format."""
