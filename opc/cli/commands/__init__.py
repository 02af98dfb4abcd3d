"""One module for each command, named as it is. Each imports the compiler late, so that `--help` is quick."""
