"""Workbench: a debugger for LLM agents."""
