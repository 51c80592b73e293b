"""Bring what an earlier release saved up to today's format, in memory. Its folder is left as it is."""
