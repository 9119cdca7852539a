"""What a run stores, and what its code asks for: entries, commands and the value codec."""
