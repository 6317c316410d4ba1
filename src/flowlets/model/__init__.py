"""What definitions are made of. No I/O."""
