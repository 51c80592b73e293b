"""Users' own models as members: scikit-learn estimators, and torch modules."""
