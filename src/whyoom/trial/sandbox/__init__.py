"""Keeps a trial from the user's files, processes and network."""
