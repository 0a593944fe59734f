"""`python -m tensorkiln serve`: engines behind the Open Inference Protocol."""
