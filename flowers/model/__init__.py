"""A trained model: predicting with it, its model.keras, and its exports."""
