"""Results, commands and approvals through a Telegram bot."""
