"""Pane 3: params and ops, and the forms that build them."""
