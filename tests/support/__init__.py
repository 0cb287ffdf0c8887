"""Fixtures' builders, and loopback stand-ins for the OpenAI API and the Hub."""
