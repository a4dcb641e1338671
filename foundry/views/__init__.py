"""Projections, rendered for people."""
