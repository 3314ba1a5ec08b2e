"""Reads workspace files as text, whatever their encoding or document format."""
