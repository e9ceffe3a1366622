"""Work from files to files: an instrument named by its files, one restoration, and batches of them."""
