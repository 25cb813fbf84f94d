"""What is measured once for a pair on a machine, and kept."""
