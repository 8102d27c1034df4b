"""Jobs over many pictures or videos: one runner, and a small plug-in for each command."""
