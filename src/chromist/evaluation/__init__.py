"""Measuring and inspecting engines."""
