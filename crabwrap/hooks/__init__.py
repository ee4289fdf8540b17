"""What runs before and after each attempt. Start-up time counts here: import little."""
