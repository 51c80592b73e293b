"""What is checked before training, by the values alone, so that the estimate is not flattered."""
