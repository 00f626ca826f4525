"""The state tree, its editors and the history of a value."""
