"""Community detection, one module a method."""
