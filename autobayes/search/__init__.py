"""Search spaces, what to try next, the budget and the executors."""
