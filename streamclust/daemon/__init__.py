"""`streamclust run`. `group.py` has the loop; each assigned partition gets a worker and a stage."""
