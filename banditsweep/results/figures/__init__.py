"""Figures. Each is a function from one experiment's variants to a `Chart`, or None if they allow none."""
