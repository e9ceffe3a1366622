"""The methods that the two papers compare against. `gsnr.evaluate` runs any of them by name."""
