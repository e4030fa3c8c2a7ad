"""From text to sentences, tokens and parses."""
