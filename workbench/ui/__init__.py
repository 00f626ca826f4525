"""The window.

The *bench* holds what the window is looking at: a branch, the *cursor* (the last step that the views show) and the
*selection* (the step that commands act on). Panels draw the bench and never talk to each other.
"""
