"""Watches a job, from outside and from within. The probe is loaded through this package, so it imports nothing."""
