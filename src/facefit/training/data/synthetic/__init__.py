"""What photo collections lack, drawn on the faces that they have, with exact labels."""
