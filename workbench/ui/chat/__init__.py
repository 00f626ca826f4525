"""The chat: a virtual list of steps, the pause card and the message box."""
