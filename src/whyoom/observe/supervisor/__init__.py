"""The view from outside: it launches any command, measures its whole tree, and outlives it."""
