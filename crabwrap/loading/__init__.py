"""Policy files: reading, checking and caching them."""
