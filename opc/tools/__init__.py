"""What the commands do beyond compiling and running."""
