"""`python -m tensorkiln serve`: engines behind the Open Inference Protocol, and generators behind OpenAI's."""
