"""The loopback endpoint that other programs' agents call in place of their provider. It is a client of the host.

The *program* is the agent being debugged, a *client* one of its HTTP requests, and the *upstream* the server that
would have got it. An *exchange* is one model call. A *conversation* is the exchanges that share a history, and is one
agent of a *run*, which is stored as a branch.
"""
