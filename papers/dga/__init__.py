"""Transformer fault diagnosis by dissolved gas analysis (DGA)."""
