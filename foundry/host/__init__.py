"""The trio side of a run: it carries out the steps that the actors hand it."""
