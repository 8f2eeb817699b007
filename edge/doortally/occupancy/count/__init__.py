"""How many people are inside, and within what range."""
