"""Helpers for the recorder's tests."""
