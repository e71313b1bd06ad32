"""What a job does with the stand-ins that a virtual card gives it for values, whatever its framework."""

# How far values are in doubt. A result has the greatest doubt among its inputs.
TRUE = 0
FINITE = 1  # right, provided that placeholders stand for finite numbers
DRAWN = 2  # one valid choice among alternatives, such as the expert that a token goes to
GUESSED = 3
