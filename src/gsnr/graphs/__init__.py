"""Graph Laplacians on the pixels."""
