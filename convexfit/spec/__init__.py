"""What to fit: terms, constraints and presets. Nothing here holds data or calls a solver."""
