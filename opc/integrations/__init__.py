"""opc inside other programs."""
