"""The learners, which put labels, encodings, files and merging around an agent."""
