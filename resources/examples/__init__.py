"""Example agents. The command line knows them as `example` and `onboarding`."""
