"""From fused graphs to the loop IR, with its memory plan."""
