"""Everything that the window and the command line both do, free of either.

An *activity* is whatever is adding steps to a branch just now: a run, a replay or a recorded program. A *pause* is
its gate waiting for the user. To *go on* is to finish a branch's open turn and resend the messages that the user
sent after the point where it forked.
"""
