"""From a picture to a template: detection, landmarks, alignment, features and scores."""
