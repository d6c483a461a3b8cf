"""What the scripts beside this package share. They are its interface."""
