"""What a solver minimises: the data fit, the GSNR term, and the Problem that joins them."""
