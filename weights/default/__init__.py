"""The labels and scenes of the default model, from people and from any public source."""
