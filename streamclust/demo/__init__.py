"""The live service on a simulated feed."""
