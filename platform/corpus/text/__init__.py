"""Turn raw text into clean sentences, tokens and parses."""
