"""Numbers about a set-up: what is seen, what can be predicted, what is guaranteed, and error bars."""
