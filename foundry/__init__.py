"""Foundry turns a request into a tested branch."""
