"""Finding frequent patterns, and matching sequences against them."""
