"""What is known of each library: its frames, its names in a log, and its options."""
