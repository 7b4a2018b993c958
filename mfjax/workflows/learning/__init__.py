"""From geometries to a model: pilot, fit, plan, label, and again."""
