"""From measurements to a picture: the settings, the recipe table and the reconstructor."""
