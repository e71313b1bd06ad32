"""A trial: a job runs for its memory and not for its results, in a sandbox and perhaps on virtual cards."""
