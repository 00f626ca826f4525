"""The loopback endpoint that other programs' agents call in place of their provider.

The *program* is the agent being debugged, a *client* one of its HTTP requests, and the *upstream* the server that
would have got it. An *exchange* is one model call; a *conversation* is the exchanges that share a history, and is
stored as a branch. A *run* is the sessions that one start of a program made.
"""
