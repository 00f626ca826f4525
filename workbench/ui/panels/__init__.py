"""The panels around the chat, one to a file."""
