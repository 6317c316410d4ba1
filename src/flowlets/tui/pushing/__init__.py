"""Pushes dbt projects, queries and Airfold files from the app."""
