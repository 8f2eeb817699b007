"""How well packs and sites do, on labelled photos and simulated days."""
