"""Reports of one run: for the terminal, programs (JSON), CI (JUnit), spreadsheets (CSV) and people (HTML)."""
