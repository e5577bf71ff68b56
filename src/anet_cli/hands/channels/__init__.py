"""The ways to reach a hand: the control port, peers, the gateway and Telegram."""
