"""Running an agent in a process of its own, where it can neither stall nor crash its parent."""
