"""What rules and models are compiled with: parts, the compiler and its cache, vectors and random draws."""
