"""Steering an inspection car from camera frames, and PSdropout."""
