"""Findings, and the pure rules between them: repeats, conflicts, vouchers, expectations and totals."""
