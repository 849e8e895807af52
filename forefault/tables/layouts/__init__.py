"""From columns to assets and sensors."""
