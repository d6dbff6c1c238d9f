"""Standardized data and edge constraints."""
