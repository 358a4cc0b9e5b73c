"""Trained models: how they predict, what they record of their training, and their files."""
