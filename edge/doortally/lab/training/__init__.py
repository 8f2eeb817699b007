"""Builds the models and packs that ship. Nothing on a node or a coordinator imports this."""
