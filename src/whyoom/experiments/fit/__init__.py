"""`whyoom fit`: traces a job, predicts the cheapest plan that fits its card, and tries that plan."""
