"""Finds steps, phases and settings in a running PyTorch script, and writes them to a journal."""
