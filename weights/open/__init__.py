"""The labels and scenes of the open model, from sources whose terms allow commercial use."""
