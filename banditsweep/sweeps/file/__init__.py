"""The sweep file: reading it, checking it, and writing one to start from."""
