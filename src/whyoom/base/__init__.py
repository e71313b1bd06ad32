"""What every other package may use: cards, sizes and words, errors, and the redaction of secrets."""
