"""The state folder's JSON files, and the policy's loading and caching."""
