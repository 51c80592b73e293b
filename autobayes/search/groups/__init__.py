"""Search the graphs over a group's rows and over time, on the members that the trials have fitted."""
