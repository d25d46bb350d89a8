"""Adjusting any model's scores so that they have one distribution in all groups."""
