"""Compile a blueprint to one torch module."""
