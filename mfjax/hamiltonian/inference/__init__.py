"""What a trained network predicts, and how well."""
