"""What is learnt from a sample: the fit, lasting ids, descriptions and the forecast."""
