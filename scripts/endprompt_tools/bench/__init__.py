"""Times endprompt beside its peers. scripts/benchmark.py is the command."""
