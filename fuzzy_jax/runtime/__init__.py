"""Host-side execution: compilation and its cache, threads, chunks, progress, and XLA's CPU hints."""
