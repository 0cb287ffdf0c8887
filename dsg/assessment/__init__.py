"""From an interview to its assessment."""
