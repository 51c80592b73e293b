"""What cells of text mean: names, categories and numbers."""
