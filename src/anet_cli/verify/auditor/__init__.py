"""anet-audit: whatever writes or signs, so that anet-verify never has to."""
