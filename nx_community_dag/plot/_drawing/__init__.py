"""Layout and drawing code that the plots share."""
