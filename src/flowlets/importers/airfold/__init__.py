"""Imports Airfold projects."""
