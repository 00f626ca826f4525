"""Whatever answers an agent's requests: a script, or a provider through litellm."""
