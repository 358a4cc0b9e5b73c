"""The checks. They import no solver and ignore every status."""
