"""Building, caching, loading and calling native code."""
