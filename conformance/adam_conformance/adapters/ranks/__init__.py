"""`--adam-ranks`: a torch optimizer on DTensors, over several local processes."""
