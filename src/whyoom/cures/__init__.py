"""What applies a change to a job."""
