"""Named data sets, read from their native files."""
