"""What a node keeps, and the rules by which that changes. Nothing here touches the network."""
