"""Assembles the apps into programs, and gives every route the same manners."""
