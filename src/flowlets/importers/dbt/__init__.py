"""Imports dbt projects. Their Jinja is rendered once, and what comes of it is plain SQL."""
