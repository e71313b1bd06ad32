"""A look: the walk from the user's variables to every array, and who holds each."""
