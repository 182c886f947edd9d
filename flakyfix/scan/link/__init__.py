"""Joins the facts of many files: what names mean, what tests run, where values go."""
