"""The block-model objective, its search and belief propagation."""
