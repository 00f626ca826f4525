"""Running a conversation again, to see whether anything comes out otherwise.

The *recording* is any branch. A *cassette* is its calls, with a *track* for each agent. The *player* is the gate that
answers from it, for an agent here or for another program, and its *policy* says what happens at a mismatch. For an
agent here, the *driver* stands in for the user: what no model or tool produced is *given*, and goes in at its step. An
agent is *on script* while its replies make the recorded calls. A *saved test* is a recording whose tools really run.
"""
