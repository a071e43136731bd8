"""The scikit-learn-style face."""
