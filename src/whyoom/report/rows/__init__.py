"""The tables of `diff` and `sweep`, for every format alike."""
