"""What a hand is: its folder, read in any layout that we know, and its schedule."""
