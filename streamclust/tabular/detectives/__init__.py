"""Clustering of records with numeric and categorical columns, by way of decision trees."""
