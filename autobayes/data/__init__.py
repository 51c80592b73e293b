"""Files and named data sets to one `Dataset`, and its grouped split."""
