"""Agents: tools, hooks and models in this process, and the worker process that runs one out of harm's way.

A *launch* says which agent to load and how; it is all that a worker needs.
"""
