"""What the causes examine, and the measures that several of them share."""
