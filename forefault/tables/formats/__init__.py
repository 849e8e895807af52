"""From bytes on disk to chunks of columns under a header."""
