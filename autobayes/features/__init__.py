"""The fixed steps between the measurements and a model."""
