"""What goes on between the app and the disk without a key being pressed."""
