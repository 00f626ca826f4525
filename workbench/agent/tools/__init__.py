"""Python functions and other agents as tools."""
