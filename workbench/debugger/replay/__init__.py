"""Running a conversation again, through the real loop, to see whether anything comes out otherwise.

The *recording* is any branch, and the *tape* is its steps sorted into turns, replies and tool calls. What no model or
tool produced (messages, edits, hooks' writes) is *given*, and goes in at its step. A replay is *on script* while its
replies make the recorded calls. A *saved test* is a recording whose tools really run.
"""
