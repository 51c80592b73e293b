"""The preset search spaces, as YAML files."""
