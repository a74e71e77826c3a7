"""Turns a model's name and a data file into what a fine-tune needs: a model folder and token ids."""
