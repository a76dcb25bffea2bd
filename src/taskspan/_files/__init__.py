"""Files that writers and readers share: trace folders, their retention, and the JSON in them."""
