"""`watch`: an audit of a whole training run."""
