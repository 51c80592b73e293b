"""Scores of how unusual a row is. Each is higher for the more unusual."""
