"""Results as pages and figures. Nothing here changes a label."""
