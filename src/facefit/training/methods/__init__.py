"""The methods: each is a recipe that fills in a cascade's stages."""
