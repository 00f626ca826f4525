"""What the menus offer, and what their commands do.

Each file has one class, whose fields are the parts of the window that it uses; `parent` is its dialogs' parent.
`commands()` declares its menu items.
"""
