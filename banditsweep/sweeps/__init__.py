"""The sweep file, its expansion into trials, and the searches that it asks for."""
