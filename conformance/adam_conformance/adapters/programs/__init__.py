"""`exec:COMMAND`: optimizers in other languages, each in a child process."""
