"""The command line. Commands import the engine late, so that `--help` is instant."""
