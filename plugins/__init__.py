"""The bundled plugins. They reach the engine through entry points, as anyone else's would."""
