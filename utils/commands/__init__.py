"""The commands of `cli.py`. Heavy imports wait inside their functions, so that mistakes are answered at once."""
